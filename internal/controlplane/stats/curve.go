package stats

// A curve has CurvePoints whole steps, of CurveStepSeconds each. The current step is left out.
const (
	CurveStepSeconds = 5
	CurvePoints      = int(rowTTL) / CurveStepSeconds

	curveSlots = second(CurvePoints + 1)
)

// Curve is calls a second, oldest first.
type Curve [CurvePoints]float32

// steps is a ring of counts of calls, whose newest is that of its row's last report.
type steps [curveSlots]uint32

func (s *steps) advance(updated, now second) {
	for step := max(updated/CurveStepSeconds+1, now/CurveStepSeconds-curveSlots+1); step <= now/CurveStepSeconds; step++ {
		s[step%curveSlots] = 0
	}
}

func (s *steps) at(now second) *uint32 { return &s[now/CurveStepSeconds%curveSlots] }

func (s *steps) addTo(calls *[CurvePoints]uint64, updated, now second) {
	first := now/CurveStepSeconds - second(CurvePoints)
	for step := max(0, first); step < now/CurveStepSeconds && step <= updated/CurveStepSeconds; step++ {
		calls[step-first] += uint64(s[step%curveSlots])
	}
}

func curveOf(calls *[CurvePoints]uint64) (curve Curve) {
	for i, n := range calls {
		curve[i] = float32(n) / CurveStepSeconds
	}
	return curve
}
