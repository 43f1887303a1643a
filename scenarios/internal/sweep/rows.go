package sweep

import "github.com/allocsim/allocsim/sim/result"

// rowSet collects run rows, and keeps run_id a key. Two runs of a grid can prove to be one, as
// when a device is named that the reader would have picked anyway; the second is dropped.
type rowSet struct {
	runs []result.Run
	seen map[string]bool
}

// add reports whether the run is new.
func (s *rowSet) add(run result.Run) bool {
	if s.seen[run.RunID] {
		return false
	}
	if s.seen == nil {
		s.seen = map[string]bool{}
	}
	if run.Warnings == nil {
		run.Warnings = []string{} // a list in JSON, whether the run was stored or not
	}
	s.seen[run.RunID], s.runs = true, append(s.runs, run)
	return true
}

func distinct(runs []result.Run) []result.Run {
	var rows rowSet
	for _, run := range runs {
		rows.add(run)
	}
	return rows.runs
}
