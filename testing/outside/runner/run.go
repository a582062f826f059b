package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

type test struct{ folder, name string }

func (t test) String() string { return filepath.Base(t.folder) + "/" + t.name }

type outcome struct {
	passed     bool
	skipped    bool
	usedServer bool
	// notes are the lines in which the test says how much it checked.
	notes []string
	// folder has the test's output, and the members' logs.
	folder string
}

func listTests(folders []string) (tests []test, err error) {
	for _, folder := range folders {
		command := exec.Command("./test", "-test.list=^(Test|Example)")
		command.Dir = folder
		output, err := command.Output()
		names := regexp.MustCompile(`(?m)^(Test|Example)\w*$`).FindAllString(string(output), -1)
		if err != nil || len(names) == 0 {
			return nil, fmt.Errorf("%s lists no tests: %v", folder, err)
		}
		for _, name := range names {
			tests = append(tests, test{folder, name})
		}
	}
	return tests, nil
}

// run uses namespaces so that ports never clash, no packet leaves, and no server outlives its test.
func (t test) run() (outcome, error) {
	folder, err := os.MkdirTemp("", "outside")
	if err != nil {
		return outcome{}, err
	}
	command := exec.Command("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child",
		"sh", "-c", `ip link set lo up && exec "$@"`, "sh",
		"./test", "-test.v", "-test.timeout=5m", "-test.run=^"+t.name+"$")
	command.Dir = t.folder
	command.Env = append(command.Environ(), "TMPDIR="+folder)
	output, failure := command.CombinedOutput()

	says := func(verdict string) bool { return strings.Contains(string(output), "--- "+verdict+": "+t.name+" (") }
	logs, _ := filepath.Glob(filepath.Join(folder, "member*", "log"))
	return outcome{
		passed:     failure == nil && says("PASS"),
		skipped:    says("SKIP"),
		usedServer: len(logs) > 0,
		notes:      regexp.MustCompile(`checked: .*`).FindAllString(string(output), -1),
		folder:     folder,
	}, os.WriteFile(filepath.Join(folder, "output"), output, 0o600)
}
