package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// readExceptions gives the reason for each test of this check that must not pass on $QUORATE_TEST_SERVER.
func readExceptions(path, check string) (map[string]string, error) {
	version, err := exec.Command(os.Getenv("QUORATE_TEST_SERVER"), "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("QUORATE_TEST_SERVER does not run: %w", err)
	}
	server := "etcd"
	if strings.Contains(string(version), "quorate") {
		server = "quorate"
	}
	text, err := os.ReadFile(path)
	reasons := map[string]string{}
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		switch {
		case len(fields) == 0 || fields[0] == "#":
		case len(fields) < 4 || !slices.Contains([]string{"quorate", "etcd", "both"}, fields[1]):
			return nil, fmt.Errorf("%s: not a check, a server, a test and a reason: %s", path, line)
		case fields[0] == check && (fields[1] == server || fields[1] == "both"):
			reasons[fields[2]] = strings.Join(fields[3:], " ")
		}
	}
	return reasons, err
}
