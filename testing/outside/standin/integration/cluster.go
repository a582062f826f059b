package integration

import (
	"context"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/testutil"
	"go.etcd.io/etcd/client/pkg/v3/types"
	clientv3 "go.etcd.io/etcd/client/v3"

	"quorate/outside/cluster"
)

type Cluster struct {
	Members []*Member
	config  *ClusterConfig
	t       testutil.TB
}

func NewCluster(t testutil.TB, config *ClusterConfig) *Cluster {
	c := &Cluster{config: config, t: t}
	for range config.Size {
		c.Members = append(c.Members, c.MustNewMember(t))
	}
	must(t, cluster.Found(reals(c.Members)))
	for _, member := range c.Members {
		must(t, member.connect())
	}
	return c
}

func (c *Cluster) MustNewMember(t testutil.TB) *Member {
	real, err := cluster.NewMember(fmt.Sprint("m", len(c.Members)), c.config.options())
	must(t, err)
	m := &Member{GRPCURL: real.ClientURL, LogObserver: logFile(real.LogFile), real: real, cluster: c}
	m.Name, m.DataDir, m.PeerURLs = real.Name, real.DataDir, types.MustNewURLs([]string{real.PeerURL})
	m.TickMs, m.ElectionTicks = tickMillis, electionTicks
	if c.config.UseBridge {
		m.bridge, err = cluster.NewRelay(real.ClientAddress)
		must(t, err)
		m.GRPCURL = cluster.URL(m.bridge.Address(), c.config.ClientTLS)
	}
	return m
}

func (c *Cluster) Terminate(t testutil.TB) {
	for _, member := range c.Members {
		if member.Client != nil {
			member.Client.Close()
		}
		member.Terminate(t)
	}
}

func (c *Cluster) WaitLeader(t testutil.TB) int { return c.WaitMembersForLeader(t, c.Members) }

func (c *Cluster) WaitMembersForLeader(t testutil.TB, members []*Member) int {
	leader, err := cluster.Leader(reals(members))
	must(t, err)
	return leader
}

func (c *Cluster) InitializeMemberWithResponse(_ testutil.TB, m *Member, _ *clientv3.MemberAddResponse) {
	c.Members = append(c.Members, m)
	m.real.Enlist("existing", reals(c.Members))
}

func (c *Cluster) AddAndLaunchLearnerMember(t testutil.TB) {
	learner := c.MustNewMember(t)
	added, err := c.Client(0).MemberAddAsLearner(context.Background(), learner.PeerURLs.StringSlice())
	must(t, err)
	c.InitializeMemberWithResponse(t, learner, added)
	must(t, learner.Launch())
	must(t, cluster.Eventually(func(context.Context) error {
		learners, err := c.GetLearnerMembers()
		if err == nil && !slices.ContainsFunc(learners, func(m *pb.Member) bool { return len(m.ClientURLs) > 0 }) {
			return fmt.Errorf("no learner has told its client URL: %v", learners)
		}
		return err
	}))
}

func (c *Cluster) GetLearnerMembers() ([]*pb.Member, error) {
	list, err := c.Client(0).MemberList(context.Background())
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Members, func(m *pb.Member) bool { return !m.IsLearner }), nil
}
