// Package clients runs a driver for each outside client library against a cluster of three.
//
// A driver finds the members in $MEMBERS, the leader first, and fails by its exit status. When it prints
// "kill the leader", that is done, and it reads a line.
package clients

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"quorate/outside/cluster"
)

const python = "python/venv/bin/python"

func TestJetcd(t *testing.T) {
	classpath, err := os.ReadFile("jetcd/classpath")
	require.NoError(t, err)
	scenario(t, "java", "-cp", "jetcd:"+string(classpath), "Scenario")
}

func TestNodeEtcd3(t *testing.T) { scenario(t, "node", "node/scenario.js") }
func TestGrpcio(t *testing.T)    { scenario(t, python, "python/scenario.py") }

func TestGrpcioAddressList(t *testing.T) { drive(t, start(t), python, "python/channels.py", "list") }
func TestGrpcioGzip(t *testing.T)        { drive(t, start(t), python, "python/channels.py", "gzip") }
func TestGo350(t *testing.T)             { drive(t, start(t), "go35/client") }

func TestGrpcioUnixSocket(t *testing.T) {
	members := start(t)
	member, socket := members[1], "unix://"+filepath.Join(t.TempDir(), "socket")
	member.Kill()
	member.Flags = append(member.Flags, "--listen-client-urls="+member.ClientURL+","+socket)
	require.NoError(t, member.Start())
	require.NoError(t, cluster.AwaitVoters(members))
	t.Setenv("SOCKET", socket)
	drive(t, members, python, "python/channels.py", "socket")
}

// scenario is for the drivers that log in, watch and hold a lease through the leader's death.
func scenario(t *testing.T, command ...string) {
	members := start(t)
	must := func(_ any, err error) { require.NoError(t, err) }
	ctx, admin := t.Context(), members[0].Probe
	must(admin.UserAdd(ctx, "root", "unused"))
	must(admin.UserGrantRole(ctx, "root", "root"))
	must(admin.RoleAdd(ctx, "app"))
	must(admin.RoleGrantPermission(ctx, "app", "app/", "app0", clientv3.PermissionType(clientv3.PermReadWrite)))
	must(admin.UserAdd(ctx, "app", "secret"))
	must(admin.UserGrantRole(ctx, "app", "app"))
	must(admin.AuthEnable(ctx))
	drive(t, members, command...)
	require.False(t, members[0].Running(), "the driver never had the leader killed")
}

// start puts the leader first.
func start(t *testing.T) []*cluster.Member {
	members := cluster.Start(t, 3, cluster.Options{})
	leader, err := cluster.Leader(members)
	require.NoError(t, err)
	return slices.Concat(members[leader:], members[:leader])
}

func drive(t *testing.T, members []*cluster.Member, command ...string) {
	var addresses []string
	for _, member := range members {
		addresses = append(addresses, member.ClientAddress)
	}
	driver := exec.Command(command[0], command[1:]...)
	driver.Env = append(os.Environ(), "MEMBERS="+strings.Join(addresses, ","), "no_proxy=127.0.0.1")
	driver.Stderr = os.Stderr
	answers, err := driver.StdinPipe()
	require.NoError(t, err)
	wishes, err := driver.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, driver.Start())
	for lines := bufio.NewScanner(wishes); lines.Scan(); {
		require.Equal(t, "kill the leader", lines.Text())
		members[0].Kill()
		fmt.Fprintln(answers)
	}
	require.NoError(t, driver.Wait())
}
