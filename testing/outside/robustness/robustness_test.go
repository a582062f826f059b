// Package robustness has etcd's model judge histories of its Kubernetes traffic, recorded under faults.
package robustness

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/tests/v3/robustness/traffic"
)

func TestKillLeader(t *testing.T)        { withstand(t, kill(leader)) }
func TestKillFollower(t *testing.T)      { withstand(t, kill(follower)) }
func TestKillAll(t *testing.T)           { withstand(t, kill(all)) }
func TestPauseLeader(t *testing.T)       { withstand(t, pause(leader)) }
func TestPauseFollower(t *testing.T)     { withstand(t, pause(follower)) }
func TestWipeLeader(t *testing.T)        { withstand(t, wipe(leader)) }
func TestWipeFollower(t *testing.T)      { withstand(t, wipe(follower)) }
func TestIsolateLeader(t *testing.T)     { withstand(t, part(leader, 2)) }
func TestIsolateFollower(t *testing.T)   { withstand(t, part(follower, 2)) }
func TestPartLeaderFromOne(t *testing.T) { withstand(t, part(leader, 1)) }

func withstand(t *testing.T, strike fault) {
	const strikes = 3
	for name, load := range map[string]traffic.Traffic{"updates": traffic.Kubernetes, "churn": traffic.KubernetesCreateDelete} {
		t.Run(name, func(t *testing.T) {
			reports := record(t, load, slices.Repeat([]fault{strike}, strikes)...)
			// The runner keeps this folder if the test fails.
			history, err := json.Marshal(reports)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(os.TempDir(), name+".json"), history, 0o600))

			require.NoError(t, judge(t, reports))
			t.Logf("checked: %s, %d faults, %s", name, strikes, summary(reports))
		})
	}
}
