package integration

import (
	"context"
	"net"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/testutil"
	"go.etcd.io/etcd/client/pkg/v3/types"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/config"

	"quorate/outside/cluster"
)

type Member struct {
	config.ServerConfig
	GRPCURL      string
	Client       *clientv3.Client
	ServerClient *clientv3.Client
	Server       identity
	LogObserver  logFile

	real    *cluster.Member
	bridge  *cluster.Relay
	cluster *Cluster
}

type identity struct{ id types.ID }

func (i identity) MemberID() types.ID { return i.id }

func (m *Member) ID() types.ID                { return m.Server.id }
func (m *Member) URL() string                 { return m.real.ClientURL }
func (m *Member) Bridge() *cluster.Relay      { return m.bridge }
func (m *Member) StopNotify() <-chan struct{} { return m.real.Ended() }

// Stop is kill -9, since the tests expect no handing over of the lead.
func (m *Member) Stop(testutil.TB) { m.real.Kill() }

// Restart waits only for the port, since the member may have no quorum.
func (m *Member) Restart(t testutil.TB) error {
	must(t, m.real.Start())
	must(t, m.real.Await(func(context.Context) error {
		connection, err := net.Dial("tcp", m.real.ClientAddress)
		if err == nil {
			connection.Close()
		}
		return err
	}))
	return nil
}

func (m *Member) Terminate(testutil.TB) {
	m.real.Close()
	if m.bridge != nil {
		m.bridge.Close()
	}
}

// Launch starts a member that was added later.
func (m *Member) Launch() error {
	if err := m.real.Start(); err != nil {
		return err
	}
	return m.connect()
}

// connect comes after the start, or the client's first dial would fail and be repeated only a second later.
func (m *Member) connect() error {
	err := m.real.Await(func(ctx context.Context) error {
		status, err := m.real.Status(ctx)
		m.Server.id = types.ID(status.GetHeader().GetMemberId())
		return err
	})
	if err == nil {
		m.Client, err = m.cluster.newClient(m.GRPCURL)
		m.ServerClient = m.Client
	}
	return err
}

func (m *Member) WaitStarted(t testutil.TB) {
	must(t, m.real.Await(cluster.Reads(m.Client, clientv3.WithSerializable())))
}

func (m *Member) WaitOK(t testutil.TB) { must(t, m.real.Await(cluster.Reads(m.Client))) }

func (m *Member) ReadyNotify() <-chan time.Time {
	m.WaitStarted(m.cluster.t)
	return time.After(0)
}

func (m *Member) InjectPartition(_ testutil.TB, others ...*Member)  { m.real.Part(reals(others)...) }
func (m *Member) RecoverPartition(_ testutil.TB, others ...*Member) { m.real.Reunite(reals(others)...) }

func reals(members []*Member) (all []*cluster.Member) {
	for _, member := range members {
		all = append(all, member.real)
	}
	return all
}
