// Package cluster runs $QUORATE_TEST_SERVER as real processes, by etcd's flags alone, so that etcd can be named too.
//
// It counts on the runner, which gives each test its own network, process ids and temporary folder.
package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"
)

// Patience only turns a hang into a failure.
const Patience = 30 * time.Second

var portsTaken atomic.Int32

// NewAddress is on loopback, and below the ports that the kernel gives to callers.
func NewAddress() string {
	return fmt.Sprintf("127.0.0.1:%d", 20000+portsTaken.Add(1))
}

// Process is a server that can be started again and again with the same folder and log.
type Process struct {
	Flags   []string
	DataDir string
	LogFile string
	run     atomic.Pointer[run]
}

type run struct {
	process *os.Process
	ended   chan struct{}
}

// NewProcess starts nothing yet.
func NewProcess(flags ...string) (*Process, error) {
	folder, err := os.MkdirTemp("", "member")
	return &Process{Flags: flags, DataDir: filepath.Join(folder, "data"), LogFile: filepath.Join(folder, "log")}, err
}

// Start does not wait for the server to listen.
func (p *Process) Start() error {
	log, err := os.OpenFile(p.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	command := exec.Command(os.Getenv("QUORATE_TEST_SERVER"), append([]string{"--data-dir=" + p.DataDir}, p.Flags...)...)
	command.Stdout, command.Stderr = log, log
	// etcd's tests set ETCD_ variables that are meant for their own process.
	command.Env = []string{}
	if err := command.Start(); err != nil {
		return err
	}
	started := &run{command.Process, make(chan struct{})}
	p.run.Store(started)
	go func() {
		command.Wait()
		close(started.ended)
	}()
	return nil
}

// Ended is closed once the latest start has ended.
func (p *Process) Ended() <-chan struct{} { return p.run.Load().ended }

// Running is true of a paused process too.
func (p *Process) Running() bool {
	if p.run.Load() == nil {
		return false
	}
	select {
	case <-p.Ended():
		return false
	default:
		return true
	}
}

// Signal needs a process that has been started.
func (p *Process) Signal(signal syscall.Signal) { p.run.Load().process.Signal(signal) }

// Kill is kill -9, and waits for the end.
func (p *Process) Kill() {
	if p.Running() {
		p.Signal(syscall.SIGKILL)
		<-p.Ended()
	}
}

// Wipe kills the process and removes its data. The log stays.
func (p *Process) Wipe() {
	p.Kill()
	os.RemoveAll(p.DataDir)
}

// Await is Eventually, but gives up as soon as the process has ended.
func (p *Process) Await(attempt func(context.Context) error) error {
	err := Eventually(func(ctx context.Context) error {
		if !p.Running() {
			return nil
		}
		return attempt(ctx)
	})
	if !p.Running() {
		return fmt.Errorf("the server has exited; see %s", p.LogFile)
	}
	return err
}

// Eventually repeats an attempt until it succeeds, or returns its last error.
func Eventually(attempt func(context.Context) error) error {
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		err := attempt(ctx)
		cancel()
		if err == nil || time.Since(start) > Patience {
			return err
		}
	}
}
