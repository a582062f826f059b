// Backs up and restores through a slow link that keeps dropping its connections. Run it with scripts/buckets.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"
)

const (
	mib          = 1 << 20
	dropInterval = 15 * time.Second
)

var (
	server  = flag.String("server", "", "the quorate binary")
	peers   = flag.String("peers", "", "the folder of the bucket servers")
	scratch = flag.String("scratch", "", "an empty folder for data and logs")
	size    = flag.Int("size", 1024, "MiB of data for s3, gs and az; at least 32")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *size < 32 {
		log.Fatal("--size must be at least 32")
	}
	// A small size gets a slower link, so that it still meets drops.
	rate := min(12e6, float64(*size*mib)/40)
	trials := map[string]trial{
		"s3":     {startS3, *size, rate, reset},
		"gs":     {startGoogle, *size, rate, reset},
		"az":     {startAzure, *size, rate, reset},
		"slow":   {startS3, 15, 0.4e6, reset},
		"silent": {startS3, 384, 12e6, silence},
	}
	names := flag.Args()
	if len(names) == 0 {
		names = []string{"s3", "gs", "az", "slow", "silent"}
	}
	for _, name := range names {
		if _, ok := trials[name]; !ok {
			log.Fatalf("there is no case %q; choose from s3, gs, az, slow and silent", name)
		}
	}
	status := 0
	for _, name := range names {
		fmt.Printf("%s: %d MiB at %.1f MB/s\n", name, trials[name].mebibytes, trials[name].rate/1e6)
		if err := inWorkshop(filepath.Join(*scratch, name), trials[name].run); err != nil {
			fmt.Printf("%s FAILED: %v\n", name, err)
			status = 1
		}
	}
	os.Exit(status)
}
