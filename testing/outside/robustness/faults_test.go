package robustness

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"quorate/outside/cluster"
)

// A fault harms a cluster whose leader comes first, and returns what heals it.
type fault func(t *testing.T, members []*cluster.Member) (heal func())

// whom picks the victims of a fault.
type whom func(members []*cluster.Member) []*cluster.Member

func leader(members []*cluster.Member) []*cluster.Member   { return members[:1] }
func follower(members []*cluster.Member) []*cluster.Member { return members[1:][rand.N(2):][:1] }
func all(members []*cluster.Member) []*cluster.Member      { return members }

func kill(victims whom) fault { return restart(victims, (*cluster.Member).Kill) }
func wipe(victims whom) fault { return restart(victims, (*cluster.Member).Wipe) }

func restart(victims whom, end func(*cluster.Member)) fault {
	return func(t *testing.T, members []*cluster.Member) func() {
		down := victims(members)
		for _, member := range down {
			end(member)
		}
		return func() {
			for _, member := range down {
				require.NoError(t, member.Start())
			}
		}
	}
}

func pause(victims whom) fault {
	return func(_ *testing.T, members []*cluster.Member) func() {
		victim := victims(members)[0]
		victim.Signal(syscall.SIGSTOP)
		return func() { victim.Signal(syscall.SIGCONT) }
	}
}

// part cuts the victim off from so many of its peers. Its clients still reach it.
func part(victims whom, peers int) fault {
	return func(t *testing.T, members []*cluster.Member) func() {
		victim := victims(members)[0]
		others := slices.DeleteFunc(slices.Clone(members), func(m *cluster.Member) bool { return m == victim })[:peers]
		victim.Part(others...)
		if peers == len(members)-1 {
			require.NoError(t, victim.Await(victim.Leaderless), "the partition has no effect")
		}
		return func() { victim.Reunite(others...) }
	}
}
