package integration

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"
)

// Metric is the value of the first series with this name and these labels, or "".
func (m *Member) Metric(name string, labels ...string) (string, error) {
	// An idle connection would count as a leak.
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(m.URL() + "/metrics")
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	for _, line := range linesWith(page, append(labels, name)...) {
		if fields := strings.Fields(line); strings.HasPrefix(line, name) {
			return fields[len(fields)-1], err
		}
	}
	return "", err
}

type logFile string

// Expect waits for so many lines with this text.
func (path logFile) Expect(ctx context.Context, text string, count int) ([]string, error) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		log, err := os.ReadFile(string(path))
		if lines := linesWith(log, text); err != nil || len(lines) >= count {
			return lines, err
		}
	}
	return nil, fmt.Errorf("not in %s: %w", path, ctx.Err())
}

func linesWith(text []byte, parts ...string) []string {
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}
