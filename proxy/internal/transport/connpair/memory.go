package connpair

import (
	"github.com/fusebox-operator/fusebox/proxy/internal/memory"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/transport/socket"
)

// Cost is what a pair takes beside its sockets: a goroutine's stack, its relay's state, and a small buffer.
const Cost = 11<<10 + smallBuffer

// Trim asks the pair to give back the socket memory that it is not using. Any goroutine may call it.
func (p *Pair) Trim() {
	if p.holdsMemory.Load() {
		p.trimming.Store(true)
		p.Wake()
	}
}

// account runs before each wait or yield. A pair that would wait holding more than the budget has room for is cut instead,
// and account then returns false.
func (p *Pair) account() bool {
	if p.cut {
		return true
	}
	trim := p.trimming.Load() && p.trimming.Swap(false)
	fits, holds := !p.Client.starved && !p.Upstream.starved, false
	for _, conn := range [...]*socket.Conn{p.Client.conn, p.Upstream.conn} {
		if conn != nil {
			fits = fits && (!trim || conn.Trim()) && conn.Account()
			holds = holds || conn.HoldsMemory()
		}
	}
	for _, idle := range p.idle {
		if trim {
			idle.conn.Trim() // Its queues are empty, so they fit.
		}
		holds = holds || idle.conn.HoldsMemory()
	}
	if holds != p.holdsMemory.Load() {
		p.holdsMemory.Store(holds)
	}
	if !fits {
		p.Cut()
	}
	return fits
}

// Cut ends the pair for want of memory, as if its client had been reset.
func (p *Pair) Cut() {
	if !p.cut {
		memory.Refused()
		p.cut = true
		p.aborting.Store(true)
		p.resume()
	}
}

// Blame returns protocol.ErrNoResources in place of an error that came of Cut, so that no target is held to have failed.
func (p *Pair) Blame(err error) error {
	if err != nil && p.cut {
		return protocol.ErrNoResources
	}
	return err
}

// Starved reports, once, that FillHead needed a large buffer and the budget had none. A relay that does not ask is cut.
func (s *Side) Starved() bool {
	starved := s.starved
	s.starved = false
	return starved
}
