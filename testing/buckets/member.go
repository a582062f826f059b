// One member, reached through its JSON gateway.

package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

type member struct {
	*process
	url string
}

// A state is equal between members that hold the same keys with the same history.
type state struct {
	Header struct {
		Revision int64 `json:",string"`
	}
	Hash uint32
}

func (w *workshop) startMember(name string, variables []string, flags ...string) (member, error) {
	ports := freePorts(2)
	client, peer := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	p, err := w.start(name, variables, *server, append(flags, "--listen-client-urls="+client,
		"--advertise-client-urls="+client, "--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer)...)
	if err != nil {
		return member{}, err
	}
	return member{p, client}, p.await(func() error {
		_, err := call("GET", client+"/readyz", nil)
		return err
	})
}

func (m member) post(path string, request map[string][]byte) ([]byte, error) {
	body, _ := json.Marshal(request)
	return call("POST", m.url+"/v3/"+path, bytes.NewReader(body))
}

// write puts random values, which nothing can compress, and deletes one.
func (m member) write(mebibytes int) error {
	value := make([]byte, mib/2)
	for at := range 2 * mebibytes {
		rand.Read(value)
		if _, err := m.post("kv/put", map[string][]byte{"key": fmt.Append(nil, at), "value": value}); err != nil {
			return err
		}
	}
	_, err := m.post("kv/deleterange", map[string][]byte{"key": []byte("0")})
	return err
}

func (m member) state() (s state, err error) {
	answer, err := m.post("maintenance/hashkv", map[string][]byte{})
	if err == nil {
		err = json.Unmarshal(answer, &s)
	}
	if err == nil && s.Hash == 0 {
		err = fmt.Errorf("there is no hash in %s", answer)
	}
	return s, err
}

func (m member) metric(name string) (float64, error) {
	page, err := call("GET", m.url+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(page), "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return strconv.ParseFloat(value, 64)
}

func (m member) awaitBackup() error {
	return m.await(func() error {
		revision, err := m.metric("etcd_debugging_mvcc_current_revision")
		if err != nil {
			return err
		}
		copied, err := m.metric("quorate_backup_revision")
		if err == nil && copied < revision {
			err = fmt.Errorf("the backup has revision %.0f of %.0f", copied, revision)
		}
		return err
	})
}
