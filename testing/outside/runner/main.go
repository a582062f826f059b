// The runner runs each test of some Go test binaries on its own, and holds the outcomes against the exceptions.
//
// usage: runner [-only REGEXP] [-jobs N] [-mixed] EXCEPTIONS CHECK FOLDER...
//
// Each folder is a package's, and holds its tests as a binary named "test".
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"time"

	"golang.org/x/sync/errgroup"
)

func main() {
	log.SetFlags(0)
	only := flag.String("only", "", "run the tests whose names match")
	jobs := flag.Int("jobs", 1, "tests that run side by side")
	mixed := flag.Bool("mixed", false, "disregard the tests that start no server")
	flag.Parse()
	check, start := flag.Arg(1), time.Now()

	exceptions, err := readExceptions(flag.Arg(0), check)
	if err != nil {
		log.Fatal(err)
	}
	tests, err := listTests(flag.Args()[2:])
	if err != nil {
		log.Fatal(err)
	}
	tally := tally{exceptions: exceptions, mixed: *mixed, out: os.Stdout}
	tally.checkNames(tests)

	wanted := regexp.MustCompile(*only)
	var group errgroup.Group
	group.SetLimit(*jobs)
	for _, test := range tests {
		if wanted.MatchString(test.String()) {
			group.Go(func() error {
				outcome, err := test.run()
				if err == nil && tally.add(test.String(), outcome) {
					err = os.RemoveAll(outcome.folder)
				}
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(check, "took", time.Since(start).Round(time.Second))
	if !tally.conclude(check) {
		os.Exit(1)
	}
}
