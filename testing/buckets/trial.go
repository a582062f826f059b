// One case: fill a member, back it up, restore it, and compare.

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// With a key, a byte that a resumed transfer loses or repeats cannot pass.
const keyFlag = "--backup-key-file=backup.key"

type trial struct {
	startBucket func(*workshop) (bucket, error)
	mebibytes   int
	rate        float64
	drop        drop
}

func (t trial) run(w *workshop) error {
	if err := os.WriteFile(filepath.Join(w.folder, "backup.key"), []byte(strings.Repeat("key", 16)), 0o600); err != nil {
		return err
	}
	b, err := t.startBucket(w)
	if err != nil {
		return err
	}
	if err := t.fill(w); err != nil {
		return err
	}
	original, err := t.backUp(w, b)
	if err != nil {
		return err
	}
	restored, err := t.restore(w, b)
	if err != nil {
		return err
	}
	if restored != original {
		return fmt.Errorf("restored %+v in place of %+v", restored, original)
	}
	fmt.Printf("  equal at revision %d, with hash %d\n", restored.Header.Revision, restored.Hash)
	return nil
}

// fill comes before the backup begins, so that all of the data goes into one snapshot.
func (t trial) fill(w *workshop) error {
	m, err := w.startMember("filling", nil, "--data-dir=original")
	if err != nil {
		return err
	}
	defer m.stop(syscall.SIGTERM)
	return m.write(t.mebibytes)
}

func (t trial) backUp(w *workshop, b bucket) (state, error) {
	l, began := openLink(b.address, t.rate, t.drop), time.Now()
	defer l.listener.Close()
	m, err := w.startMember("original", b.variables(l.address()), "--data-dir=original", "--backup-to="+b.url, keyFlag)
	if err != nil {
		return state{}, err
	}
	defer m.stop(syscall.SIGKILL)
	if err := m.awaitBackup(); err != nil {
		return state{}, err
	}
	if err := t.judge("snapshot", began, &l.up); err != nil {
		return state{}, err
	}
	if err := t.checkSnapshot(w, b); err != nil {
		return state{}, err
	}
	began = time.Now()
	if err := m.write(max(1, t.mebibytes/16)); err != nil {
		return state{}, err
	}
	if err := m.awaitBackup(); err != nil {
		return state{}, err
	}
	report("changes", began, &l.up)
	return m.state()
}

// checkSnapshot asks the bucket directly whether one object holds all of the data.
func (t trial) checkSnapshot(w *workshop, b bucket) error {
	listed, err := w.run("list", b.variables(b.address), "backup", "list", b.url, "--write-out=json")
	if err != nil {
		return err
	}
	var histories []struct{ Snapshots, Changes, Bytes int }
	if json.Unmarshal(listed, &histories) != nil || len(histories) != 1 ||
		histories[0].Snapshots != 1 || histories[0].Changes != 0 || histories[0].Bytes < t.mebibytes*mib {
		return fmt.Errorf("the backup is not one whole snapshot: %s", listed)
	}
	return nil
}

func (t trial) restore(w *workshop, b bucket) (state, error) {
	l, began := openLink(b.address, t.rate, t.drop), time.Now()
	defer l.listener.Close()
	_, err := w.run("restore", b.variables(l.address()), "restore", b.url, keyFlag, "--keep-revision", "--data-dir=restored")
	if err != nil {
		return state{}, err
	}
	if err := t.judge("restore", began, &l.down); err != nil {
		return state{}, err
	}
	m, err := w.startMember("restored", nil, "--data-dir=restored")
	if err != nil {
		return state{}, err
	}
	return m.state()
}

// judge fails a step that has proved nothing.
func (t trial) judge(step string, began time.Time, l *lane) error {
	carried, cut := report(step, began, l)
	if carried < int64(t.mebibytes)*mib {
		return fmt.Errorf("the %s took only %d bytes through the link", step, carried)
	}
	if cut == 0 {
		return fmt.Errorf("no drop hit the %s in flight", step)
	}
	return nil
}

// report takes the lane's counts since the last report.
func report(step string, began time.Time, l *lane) (carried, cut int64) {
	carried, cut = l.carried.Swap(0), l.cut.Swap(0)
	fmt.Printf("  %-8s %4.0f s, %4d MiB carried, %d cut in flight\n", step, time.Since(began).Seconds(), carried/mib, cut)
	return carried, cut
}
