package cluster

import (
	"net"
	"slices"
)

// Part keeps the member and these others from calling each other.
func (m *Member) Part(others ...*Member) {
	for _, other := range others {
		m.shun(append(slices.Clone(m.shunned), other))
		other.shun(append(slices.Clone(other.shunned), m))
	}
}

// Reunite undoes Part.
func (m *Member) Reunite(others ...*Member) {
	for _, other := range others {
		m.shun(without(m.shunned, other))
		other.shun(without(other.shunned, m))
	}
}

func without(members []*Member, unwanted *Member) []*Member {
	return slices.DeleteFunc(slices.Clone(members), func(m *Member) bool { return m == unwanted })
}

func (m *Member) shun(members []*Member) {
	m.shunned = members
	m.peerRelay.Refuse(func(caller net.Conn) bool {
		return slices.ContainsFunc(members, func(other *Member) bool { return other.dialed(caller) })
	})
}
