package cluster

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Relay passes TCP connections on, and can break, delay or swallow them.
type Relay struct {
	listener   net.Listener
	target     string
	swallowing atomic.Bool

	mutex   sync.Mutex
	callers map[net.Conn]bool
	refuses func(caller net.Conn) bool
	paused  bool
	resumed *sync.Cond
}

// NewRelay listens on a new address.
func NewRelay(target string) (*Relay, error) {
	listener, err := net.Listen("tcp", NewAddress())
	if err != nil {
		return nil, err
	}
	r := &Relay{listener: listener, target: target, callers: map[net.Conn]bool{}}
	r.resumed = sync.NewCond(&r.mutex)
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(caller)
		}
	}()
	return r, nil
}

// Address is where callers find the relay.
func (r *Relay) Address() string { return r.listener.Addr().String() }

// Refuse closes the connections that match, now and until it is given another rule.
func (r *Relay) Refuse(rule func(caller net.Conn) bool) {
	r.mutex.Lock()
	r.refuses = rule
	r.mutex.Unlock()
	r.drop(rule)
}

// DropConnections closes those that are open.
func (r *Relay) DropConnections() { r.drop(everyone) }

// PauseConnections makes new ones wait.
func (r *Relay) PauseConnections() { r.setPaused(true) }

// UnpauseConnections lets them through.
func (r *Relay) UnpauseConnections() { r.setPaused(false) }

// Blackhole discards bytes, and tells neither end. One more read passes each way, which a test of etcd's counts on.
func (r *Relay) Blackhole() { r.swallowing.Store(true) }

// Unblackhole also closes the connections, since they have lost bytes.
func (r *Relay) Unblackhole() {
	r.DropConnections()
	r.swallowing.Store(false)
}

// Close ends the relay and its connections.
func (r *Relay) Close() {
	r.listener.Close()
	r.Refuse(everyone)
	r.UnpauseConnections()
}

func everyone(net.Conn) bool { return true }

func (r *Relay) setPaused(paused bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.paused = paused
	r.resumed.Broadcast()
}

func (r *Relay) drop(matches func(net.Conn) bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for caller := range r.callers {
		if matches(caller) {
			caller.Close()
		}
	}
}

func (r *Relay) admit(caller net.Conn) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for r.paused {
		r.resumed.Wait()
	}
	r.callers[caller] = true
	return r.refuses == nil || !r.refuses(caller)
}

func (r *Relay) serve(caller net.Conn) {
	defer func() {
		caller.Close()
		r.mutex.Lock()
		defer r.mutex.Unlock()
		delete(r.callers, caller)
	}()
	if !r.admit(caller) {
		return
	}
	if callee, err := net.Dial("tcp", r.target); err == nil {
		go r.pass(caller, callee)
		r.pass(callee, caller)
	}
}

func (r *Relay) pass(from io.Reader, to io.WriteCloser) {
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		swallow := r.swallowing.Load()
		size, err := from.Read(buffer)
		if size > 0 && !swallow {
			_, err = to.Write(buffer[:size])
		}
		if err != nil {
			return
		}
	}
}
