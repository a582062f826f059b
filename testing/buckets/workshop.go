// The folder and the processes of one case.

package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// patience only turns a hang into a failure.
func patience() time.Duration {
	return 5*time.Minute + time.Duration(*size)*time.Second/4
}

type workshop struct {
	folder    string
	processes []*process
}

type process struct {
	command *exec.Cmd
	log     string
	ended   chan struct{}
	err     error
}

// inWorkshop leaves no process or file behind, and prints the end of each log if the work fails.
func inWorkshop(folder string, work func(*workshop) error) error {
	if err := os.Mkdir(folder, 0o700); err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	w := &workshop{folder: folder}
	err := work(w)
	for _, p := range w.processes {
		p.stop(syscall.SIGKILL)
		if err != nil {
			text, _ := os.ReadFile(p.log)
			fmt.Fprintf(os.Stderr, "--- %s\n%s\n", filepath.Base(p.log), text[max(0, len(text)-3000):])
		}
	}
	return err
}

// start passes on no variable but PATH, so that no real cloud's settings or proxy can take effect.
func (w *workshop) start(name string, variables []string, program string, arguments ...string) (*process, error) {
	output, err := os.Create(filepath.Join(w.folder, name+".log"))
	if err != nil {
		return nil, err
	}
	defer output.Close()
	command := exec.Command(program, arguments...)
	command.Dir, command.Stdout, command.Stderr = w.folder, output, output
	command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + w.folder}, variables...)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := command.Start(); err != nil {
		return nil, err
	}
	p := &process{command: command, log: output.Name(), ended: make(chan struct{})}
	go func() {
		p.err = command.Wait()
		close(p.ended)
	}()
	w.processes = append(w.processes, p)
	return p, nil
}

// run returns what quorate has printed.
func (w *workshop) run(name string, variables []string, arguments ...string) ([]byte, error) {
	p, err := w.start(name, variables, *server, arguments...)
	if err != nil {
		return nil, err
	}
	select {
	case <-p.ended:
	case <-time.After(patience()):
		return nil, fmt.Errorf("%s did not end", name)
	}
	if p.err != nil {
		return nil, fmt.Errorf("%s: %w", name, p.err)
	}
	return os.ReadFile(p.log)
}

func (p *process) stop(signal syscall.Signal) {
	p.command.Process.Signal(signal)
	<-p.ended
}

// await repeats a check until it passes, for as long as the process lives.
func (p *process) await(check func() error) error {
	deadline := time.After(patience())
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-p.ended:
			return fmt.Errorf("the process of %s has ended: %w", filepath.Base(p.log), err)
		case <-deadline:
			return fmt.Errorf("gave up waiting: %w", err)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

func listen() net.Listener {
	// A silent link must not send probes of its own.
	listener, err := (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	return listener
}

func freePorts(count int) (ports []string) {
	for range count {
		listener := listen()
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

// call returns the body of a successful answer. Headers are given as "Name:value".
func call(method, url string, body io.Reader, headers ...string) ([]byte, error) {
	request, err := http.NewRequest(method, url, body)
	if err != nil {
		return nil, err
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		request.Header.Set(name, value)
	}
	response, err := (&http.Client{Timeout: patience()}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= 300 {
		return nil, fmt.Errorf("%s %s: %s %s", method, url, response.Status, answer)
	}
	return answer, err
}
