package cluster

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// dialed says whether the process holds the far end. All callers share one IP, and may speak any protocol.
func (p *Process) dialed(connection net.Conn) bool {
	if !p.Running() {
		return false
	}
	socket := fmt.Sprintf("socket:[%d]", farInode(connection))
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.run.Load().process.Pid))
	return slices.ContainsFunc(files, func(file string) bool {
		target, _ := os.Readlink(file)
		return target == socket
	})
}

// farInode is 0 if that end has been closed. It uses sock_diag(7), since reading /proc/net/tcp can take as long as an election.
func farInode(connection net.Conn) uint32 {
	const byFamily, inodeOffset, all = 20, 84, ^uint32(0)
	var request struct {
		Header                 syscall.NlMsghdr
		Family, Protocol, _, _ uint8
		States                 uint32
		Ports                  [2][2]byte
		Addresses              [2][16]byte
		_                      uint32
		Cookie                 [2]uint32
	}
	request.Header = syscall.NlMsghdr{Len: uint32(binary.Size(request)), Type: byFamily, Flags: syscall.NLM_F_REQUEST}
	request.Family, request.Protocol, request.States, request.Cookie = syscall.AF_INET, syscall.IPPROTO_TCP, all, [2]uint32{all, all}
	for i, end := range []*net.TCPAddr{connection.RemoteAddr().(*net.TCPAddr), connection.LocalAddr().(*net.TCPAddr)} {
		binary.BigEndian.PutUint16(request.Ports[i][:], uint16(end.Port))
		copy(request.Addresses[i][:], end.IP.To4())
	}

	kernel, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, syscall.NETLINK_INET_DIAG)
	if err != nil {
		panic(err)
	}
	file := os.NewFile(uintptr(kernel), "sock_diag")
	defer file.Close()
	if err := binary.Write(file, binary.NativeEndian, request); err != nil {
		panic(err)
	}
	answer := make([]byte, 1024)
	if _, err := file.Read(answer); err != nil || binary.NativeEndian.Uint16(answer[4:]) != byFamily {
		return 0
	}
	return binary.NativeEndian.Uint32(answer[inodeOffset:])
}
