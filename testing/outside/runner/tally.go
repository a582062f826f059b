package main

import (
	"fmt"
	"io"
	"slices"
	"sync"
)

type tally struct {
	exceptions map[string]string
	mixed      bool
	out        io.Writer

	mutex                                sync.Mutex
	passed, failed, excepted, serverless int
}

func (t *tally) checkNames(tests []test) {
	for name := range t.exceptions {
		if !slices.ContainsFunc(tests, func(test test) bool { return test.String() == name }) {
			t.fail(name, "is excepted, but does not exist")
		}
	}
}

// add says whether the outcome is as it should be.
func (t *tally) add(name string, outcome outcome) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, note := range outcome.notes {
		fmt.Fprintln(t.out, name, note)
	}
	reason, isExcepted := t.exceptions[name]
	switch {
	case isExcepted && outcome.passed:
		return t.fail(name, "is excepted, but passed; see "+outcome.folder)
	case isExcepted:
		t.excepted++
		fmt.Fprintf(t.out, "excepted %s: %s\n", name, reason)
	case t.mixed && !outcome.usedServer:
		t.serverless++
	case outcome.skipped:
		return t.fail(name, "skipped itself; see "+outcome.folder)
	case !outcome.passed:
		return t.fail(name, "failed; see "+outcome.folder)
	case outcome.usedServer:
		t.passed++
	default:
		t.serverless++
	}
	return true
}

func (t *tally) fail(name, what string) bool {
	t.failed++
	fmt.Fprintln(t.out, "FAIL", name, what)
	return false
}

// conclude says whether the check holds.
func (t *tally) conclude(check string) bool {
	if t.passed == 0 {
		t.fail(check, "has no test that passed against the server")
	}
	if t.serverless > 0 {
		fmt.Fprintln(t.out, t.serverless, "tests started no server, and are not counted")
	}
	fmt.Fprintf(t.out, "%s: %d passed, %d failed, %d excepted\n", check, t.passed, t.failed, t.excepted)
	return t.failed == 0
}
