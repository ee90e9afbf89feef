package uptime

import "time"

// Alarm calls a function by the earliest moment that it has been set for. It is never put back, so a state machine
// can set it after every step at the cost of one comparison. Its owner's lock guards it.
type Alarm struct {
	fire  func()
	timer *time.Timer
	at    time.Duration
}

// stopped is earlier than every moment, so that Set does nothing.
const stopped = -Never

// NewAlarm returns an alarm that is not set. fire runs on a goroutine of its own, and must call Fired.
func NewAlarm(fire func()) Alarm { return Alarm{fire: fire, at: Never} }

// Set has the alarm fire at a moment, unless it will sooner or the moment is Never.
func (a *Alarm) Set(now, at time.Duration) {
	if at >= a.at {
		return
	}
	a.at = at
	if a.timer == nil {
		a.timer = time.AfterFunc(at-now, a.fire)
	} else {
		a.timer.Reset(at - now)
	}
}

// Fired lets the alarm be set again.
func (a *Alarm) Fired() {
	if a.at != stopped {
		a.at = Never
	}
}

// Stop turns the alarm off for good.
func (a *Alarm) Stop() {
	a.at = stopped
	if a.timer != nil {
		a.timer.Stop()
	}
}
