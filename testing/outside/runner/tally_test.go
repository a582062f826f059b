package main

import (
	"io"
	"testing"
)

func TestOnlyAnHonestRunHolds(t *testing.T) {
	pass, fail := outcome{passed: true, usedServer: true}, outcome{usedServer: true}
	for name, c := range map[string]struct {
		outcomes map[string]outcome
		holds    bool
	}{
		"a pass and an exception":    {map[string]outcome{"a": pass, "excepted": fail}, true},
		"a failure":                  {map[string]outcome{"a": pass, "b": fail}, false},
		"a failure before the start": {map[string]outcome{"a": pass, "b": {}}, false},
		"a skip":                     {map[string]outcome{"a": pass, "b": {skipped: true}}, false},
		"an exception that passes":   {map[string]outcome{"a": pass, "excepted": pass}, false},
		"only exceptions":            {map[string]outcome{"excepted": fail}, false},
		"no server":                  {map[string]outcome{"a": {passed: true}}, false},
		"no test":                    {nil, false},
	} {
		tally := tally{exceptions: map[string]string{"excepted": "a reason"}, out: io.Discard}
		for test, outcome := range c.outcomes {
			tally.add(test, outcome)
		}
		if tally.conclude("check") != c.holds {
			t.Errorf("%s: want holds = %v", name, c.holds)
		}
	}
}
