package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Options are the same for all members of a cluster.
type Options struct {
	Flags              []string
	ClientTLS, PeerTLS *transport.TLSInfo
}

// Member is a process whose peers reach it through a relay, so that it can be cut off.
type Member struct {
	*Process
	Name          string
	ClientAddress string
	ClientURL     string
	PeerURL       string
	Probe         *clientv3.Client
	peerRelay     *Relay
	shunned       []*Member
}

// NewMember starts nothing yet. Enlist comes next.
func NewMember(name string, options Options) (m *Member, err error) {
	m = &Member{Name: name, ClientAddress: NewAddress()}
	peerAddress := NewAddress()
	if m.peerRelay, err = NewRelay(peerAddress); err != nil {
		return nil, err
	}
	m.ClientURL = URL(m.ClientAddress, options.ClientTLS)
	m.PeerURL = URL(m.peerRelay.Address(), options.PeerTLS)
	if m.Probe, err = NewProbe(m.ClientURL, options.ClientTLS); err != nil {
		return nil, err
	}
	m.Process, err = NewProcess(slices.Concat([]string{
		"--name=" + name,
		"--listen-client-urls=" + m.ClientURL,
		"--advertise-client-urls=" + m.ClientURL,
		"--listen-peer-urls=" + URL(peerAddress, options.PeerTLS),
		"--initial-advertise-peer-urls=" + m.PeerURL,
	}, TLSFlags("", options.ClientTLS), TLSFlags("peer-", options.PeerTLS), options.Flags)...)
	return m, err
}

// URL has the scheme that suits the certificates.
func URL(address string, certificates *transport.TLSInfo) string {
	if certificates == nil {
		return "http://" + address
	}
	return "https://" + address
}

// Enlist tells the member of all members, itself included. The state is "new" or "existing".
func (m *Member) Enlist(state string, members []*Member) {
	var list []string
	for _, member := range members {
		list = append(list, member.Name+"="+member.PeerURL)
	}
	m.Flags = append(m.Flags, "--initial-cluster-state="+state, "--initial-cluster="+strings.Join(list, ","))
}

// Status is the member's own view.
func (m *Member) Status(ctx context.Context) (*pb.StatusResponse, error) {
	return pb.NewMaintenanceClient(m.Probe.ActiveConnection()).Status(ctx, &pb.StatusRequest{})
}

// Leaderless is an attempt that succeeds once the member knows of no leader.
func (m *Member) Leaderless(ctx context.Context) error {
	status, err := m.Status(ctx)
	if err == nil && status.Leader != 0 {
		return fmt.Errorf("%s follows %x", m.Name, status.Leader)
	}
	return err
}

// Close ends the member for good, and may be called twice.
func (m *Member) Close() {
	m.Probe.Close()
	m.Wipe()
	m.peerRelay.Close()
}
