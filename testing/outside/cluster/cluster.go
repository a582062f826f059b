package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
)

// Start founds a cluster that ends with the test.
func Start(t *testing.T, size int, options Options) []*Member {
	t.Helper()
	var members []*Member
	for i := range size {
		member, err := NewMember(fmt.Sprint("m", i), options)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(member.Close)
		members = append(members, member)
	}
	if err := Found(members); err != nil {
		t.Fatal(err)
	}
	return members
}

// Found starts new members as one cluster.
func Found(members []*Member) error {
	for _, member := range members {
		member.Enlist("new", members)
		if err := member.Start(); err != nil {
			return err
		}
	}
	return AwaitVoters(members)
}

// AwaitVoters waits until each member answers a linearizable read, which no learner does.
func AwaitVoters(members []*Member) error {
	for _, member := range members {
		if err := member.Await(Reads(member.Probe)); err != nil {
			return fmt.Errorf("%s does not serve: %w", member.Name, err)
		}
	}
	return nil
}

// Leader waits until those of the members that run all follow one of themselves, and returns its index.
func Leader(members []*Member) (leader int, err error) {
	err = Eventually(func(ctx context.Context) error {
		leader = -1
		var followed []uint64
		for i, member := range members {
			if !member.Running() {
				continue
			}
			status, err := member.Status(ctx)
			if err != nil {
				return err
			}
			followed = append(followed, status.Leader)
			if status.Leader == status.Header.MemberId {
				leader = i
			}
		}
		if leader < 0 || len(slices.Compact(followed)) != 1 {
			return errors.New("the members agree on no leader")
		}
		return nil
	})
	return leader, err
}
