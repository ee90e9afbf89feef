package stats

import "github.com/fusebox-operator/fusebox/proxy/spec"

// The store's bounds. The last quarter of each is closed to new callers and entrances, which are counted as
// spec.StatsOverflow, so that detail never keeps a route out. A report that still finds no room is dropped.
const (
	// MaxRows bounds the rows of all workloads. A namespace with FairRows or more may fill only four fifths of it.
	MaxRows  = 25_000
	FairRows = 500
	// MaxRowsPerPod bounds the rows that one pod adds to, and MaxGauges the sum of that over all pods.
	MaxRowsPerPod = 512
	MaxGauges     = 250_000
)

// row returns the row for id with a place in it for the pod, or nil if there is no room.
func (s *Store) row(p *pod, id spec.StatsID) *row {
	w, namespace := s.workloads[p.workload], p.workload.Namespace
	r := w.rows[id]
	if _, joined := p.gauges[r]; joined {
		return r
	}
	quarters, maxRows := 4, MaxRows
	if detailed(id) {
		quarters = 3
	}
	if s.rowsIn[namespace] >= FairRows {
		maxRows = MaxRows * 4 / 5
	}
	podFull := len(p.gauges) >= MaxRowsPerPod*quarters/4
	gaugesFull := s.gauges >= MaxGauges*quarters/4
	rowsFull := r == nil && s.rows >= maxRows*quarters/4
	if podFull || gaugesFull || rowsFull {
		return nil
	}
	if r == nil {
		r = new(row)
		w.rows[id] = r
		s.rows++
		s.rowsIn[namespace]++
	}
	s.gauges++
	return r
}

func detailed(id spec.StatsID) bool {
	return id != overflow(id) && (id.Caller != "" || id.Entrance != "")
}

func overflow(id spec.StatsID) spec.StatsID {
	if id.Inbound {
		id.Caller = spec.StatsOverflow
	} else {
		id.Entrance = spec.StatsOverflow
	}
	return id
}
