package http2

import (
	"sync"
	"time"
)

// task is a handler to run, or output to write. It starts and ends with the session locked.
type task interface{ run(w *worker) }

// worker is a goroutine that runs one task after another. Growing a new one's stack would cost a fifth of each call.
type worker struct {
	session *session
	// task is nil while the worker is idle.
	task      task
	dismissed bool
	woken     sync.Cond
	alarm     *time.Timer
	alarmAt   time.Duration
}

// crew is a session's idle workers.
type crew struct {
	idle []*worker
	// dismissal is set while any may be idle, so that a quiet session soon has none.
	dismissal *time.Timer
}

// start gives t a goroutine of its own.
func (s *session) start(t task) {
	if last := len(s.crew.idle) - 1; last >= 0 {
		w := s.crew.idle[last]
		s.crew.idle = s.crew.idle[:last]
		w.task = t
		w.wake()
		return
	}
	w := &worker{session: s, task: t}
	w.woken.L = &s.mu
	s.workers[w] = struct{}{}
	s.spawn(w.work)
}

func (w *worker) work() {
	s := w.session
	defer w.stopAlarm()
	s.mu.Lock()
	defer s.unlock()
	for w.task != nil && s.state != sessionAborted {
		w.task.run(w)
		w.task = nil
		if s.state == sessionRunning {
			w.rest()
		}
	}
	delete(s.workers, w)
}

func (w *worker) stopAlarm() {
	if w.alarm != nil {
		w.alarm.Stop()
	}
}

func (w *worker) rest() {
	s := w.session
	s.crew.idle = append(s.crew.idle, w)
	if s.crew.dismissal == nil {
		s.crew.dismissal = s.afterFunc(dismissEvery, s.crew.dismiss)
	}
	for w.task == nil && !w.dismissed {
		w.wait()
	}
}

func (c *crew) dismiss() {
	for _, w := range c.idle {
		w.dismiss()
	}
	if c.dismissal != nil {
		c.dismissal.Stop()
	}
	*c = crew{}
}

func (w *worker) dismiss() {
	w.dismissed = true
	w.wake()
}

func (w *worker) wake() { w.woken.Signal() }

// wait unlocks the session until the worker is woken, which may be for no reason.
func (w *worker) wait() { w.woken.Wait() }

// waitAtMost is wait that returns within d. An alarm that will ring sooner is left alone, so most calls set none.
func (w *worker) waitAtMost(d time.Duration) {
	const longest = 24 * time.Hour // It keeps the sum from overflowing.
	d = min(d, longest)
	if at := w.session.now() + d; w.alarmAt == 0 || at < w.alarmAt {
		w.alarmAt = at
		if w.alarm == nil {
			w.alarm = w.session.afterFunc(d, w.ring)
		} else {
			w.alarm.Reset(d)
		}
	}
	w.wait()
}

func (w *worker) ring() {
	w.alarmAt = 0
	w.wake()
}
