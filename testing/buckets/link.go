// A slow TCP relay that drops all of its connections at an interval.

package main

import (
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A message that is longer than this is an object's content, and not a listing or a head.
const leastTransferBytes = 64 << 10

type link struct {
	listener net.Listener
	up, down lane
}

// A lane is one direction, whose rate all connections share.
type lane struct {
	rate    float64
	carried atomic.Int64
	// Transfers that a drop has ended in flight.
	cut   atomic.Int64
	mutex sync.Mutex
	free  time.Time
}

// A drop is what becomes of a connection to quorate.
type drop func(*net.TCPConn)

func reset(connection *net.TCPConn) {
	connection.SetLinger(0)
	connection.Close()
}

// silence discards every packet, as a router does that has forgotten the connection. Merely not reading would leave the
// kernel to acknowledge data and probes.
func silence(connection *net.TCPConn) {
	discard := []syscall.SockFilter{{Code: syscall.BPF_RET | syscall.BPF_K, K: 0}}
	raw, err := connection.SyscallConn()
	if err == nil {
		raw.Control(func(socket uintptr) { err = syscall.AttachLsf(int(socket), discard) })
	}
	if err != nil {
		panic(err)
	}
	// Held open, since closing it would be heard.
	time.AfterFunc(patience(), func() { connection.Close() })
}

// openLink relays to the target until its listener is closed. Rate is in bytes a second.
func openLink(target string, rate float64, how drop) *link {
	l := &link{listener: listen(), up: lane{rate: rate}, down: lane{rate: rate}}
	opened := time.Now()
	go func() {
		for {
			near, err := l.listener.Accept()
			if err != nil {
				return
			}
			nextDrop := opened.Add(time.Since(opened).Truncate(dropInterval) + dropInterval)
			go l.relay(near.(*net.TCPConn), target, nextDrop, how)
		}
	}()
	return l
}

func (l *link) address() string {
	return l.listener.Addr().String()
}

func (l *link) relay(near *net.TCPConn, target string, nextDrop time.Time, how drop) {
	far, err := net.Dial("tcp", target)
	if err != nil {
		reset(near)
		return
	}
	defer far.Close()
	// Loopback's own buffers would take a whole part at once.
	near.SetReadBuffer(128 << 10)
	near.SetDeadline(nextDrop)
	far.SetDeadline(nextDrop)
	var sent, received atomic.Int64
	ended := make(chan struct{})
	go func() {
		l.up.carry(near, far.(*net.TCPConn), nextDrop, &sent, &received)
		close(ended)
	}()
	lostBytes := l.down.carry(far.(*net.TCPConn), near, nextDrop, &received, &sent)
	<-ended
	if time.Now().Before(nextDrop) {
		near.Close()
		return
	}
	how(near)
	// An upload is in flight until it is answered. A download certainly is if the link held some of it.
	if sent.Load() > leastTransferBytes {
		l.up.cut.Add(1)
	}
	if received.Load() > leastTransferBytes && lostBytes > 0 {
		l.down.cut.Add(1)
	}
}

// carry counts the bytes of the current message, which in HTTP/1 ends when the other side speaks. It returns how many
// bytes it has read and not delivered.
func (l *lane) carry(from, to *net.TCPConn, nextDrop time.Time, message, opposite *atomic.Int64) int {
	buffer := make([]byte, min(64<<10, int(l.rate/50)))
	for {
		length, err := from.Read(buffer)
		if err == nil {
			opposite.Store(0)
			message.Add(int64(length))
			time.Sleep(min(l.reserve(length), time.Until(nextDrop)))
			// The socket's deadline may fire a moment late.
			if time.Now().Before(nextDrop) {
				if _, err = to.Write(buffer[:length]); err == nil {
					l.carried.Add(int64(length))
					continue
				}
			}
		}
		if time.Now().Before(nextDrop) {
			to.CloseWrite()
		}
		return length
	}
}

// reserve returns how long these bytes must wait.
func (l *lane) reserve(bytes int) time.Duration {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	// A little credit makes up for sleeps that overrun.
	if earliest := time.Now().Add(-20 * time.Millisecond); l.free.Before(earliest) {
		l.free = earliest
	}
	l.free = l.free.Add(time.Duration(float64(bytes) / l.rate * float64(time.Second)))
	return time.Until(l.free)
}
