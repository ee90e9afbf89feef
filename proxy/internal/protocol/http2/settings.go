package http2

import h2 "golang.org/x/net/http2"

// offer is the settings that each side is told of the other, so that it behaves as it would if they met directly.
type offer struct {
	window     int
	maxStreams int
	// maxHeaderList is 0 where none was given.
	maxHeaderList   uint32
	extendedConnect bool
}

func (s *session) offerToServer() offer {
	client := s.client.theirs
	return offer{window: min(client.window, defaultWindow), maxHeaderList: client.maxHeaderList}
}

func (s *session) offerToClient() offer {
	o := s.serversOffer
	o.window = min(o.window, defaultWindow)
	if s.uploadsHeld {
		o.window = 0
	}
	// A call that the client holds back for want of a slot cannot be timed out, refused, answered or made a probe.
	// It takes one call to learn that a policy is enforced, so there is always one slot.
	o.maxStreams = max(o.maxStreams, 1)
	if s.enforcing {
		o.maxStreams = maxStreams
	}
	return o
}

func (s *session) advertise() { s.client.advertise(s.offerToClient()) }

// greet sends the first SETTINGS, and opens the connection window.
func (p *peer) greet(o offer, fixed ...h2.Setting) {
	p.ours = offer{window: defaultWindow}
	_ = p.framer.WriteSettings(append(fixed, p.changeOffer(o)...)...)
	p.writeWindowUpdate(0, connectionWindow-defaultWindow)
}

func (p *peer) advertise(o offer) {
	if changes := p.changeOffer(o); len(changes) > 0 {
		_ = p.framer.WriteSettings(changes...)
		for _, l := range p.legs {
			l.grant()
		}
	}
}

// changeOffer puts o in force, and returns the settings that say so.
func (p *peer) changeOffer(o offer) (changes []h2.Setting) {
	if o.window != p.ours.window {
		changes = append(changes, h2.Setting{ID: h2.SettingInitialWindowSize, Val: uint32(o.window)})
		for _, l := range p.legs {
			l.receiveWindow += o.window - p.ours.window
		}
	}
	if o.maxStreams != p.ours.maxStreams {
		changes = append(changes, h2.Setting{ID: h2.SettingMaxConcurrentStreams, Val: uint32(o.maxStreams)})
	}
	if o.maxHeaderList != p.ours.maxHeaderList && o.maxHeaderList != 0 {
		changes = append(changes, h2.Setting{ID: h2.SettingMaxHeaderListSize, Val: o.maxHeaderList})
	}
	if o.extendedConnect && !p.ours.extendedConnect {
		changes = append(changes, h2.Setting{ID: h2.SettingEnableConnectProtocol, Val: 1})
	}
	p.ours = o
	return changes
}

func (p *peer) applySettings(f *h2.SettingsFrame) error {
	if f.IsAck() {
		return nil
	}
	before := p.theirs.window
	if err := f.ForeachSetting(p.applySetting); err != nil {
		return err
	}
	p.greeted = true
	_ = p.framer.WriteSettingsAck()
	if change := p.theirs.window - before; change != 0 {
		for _, l := range p.legs {
			if l.sendWindow += change; l.sendWindow > maxWindow {
				return errFlowControl
			}
		}
		for _, l := range p.legs {
			l.pump()
		}
	}
	p.role.onSettings()
	return nil
}

func (p *peer) applySetting(s h2.Setting) error {
	if err := s.Valid(); err != nil {
		return err
	}
	switch s.ID {
	case h2.SettingHeaderTableSize:
		p.encoder.SetMaxDynamicTableSizeLimit(min(s.Val, headerTableSize))
	case h2.SettingInitialWindowSize:
		p.theirs.window = int(s.Val)
	case h2.SettingMaxConcurrentStreams:
		p.theirs.maxStreams = int(min(s.Val, maxStreams))
	case h2.SettingMaxHeaderListSize:
		p.theirs.maxHeaderList = s.Val
	case h2.SettingEnableConnectProtocol:
		p.theirs.extendedConnect = s.Val == 1
	default: // Nothing is pushed, and frames of the default size suit every peer.
	}
	return nil
}
