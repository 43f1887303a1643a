// Package simtest makes a replay one line of a test. Scripts are those of package script.
package simtest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/script"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// Trace returns the trace of a script.
func Trace(tb testing.TB, text string) *trace.Trace {
	tb.Helper()
	t, err := script.Parse(trace.Header{}, text)
	require.NoError(tb, err)
	return t
}

// Spec resolves a SPEC.
func Spec(tb testing.TB, spec string) policies.Spec {
	tb.Helper()
	resolved, err := policies.Parse(spec)
	require.NoError(tb, err)
	return resolved
}

// Replay runs a SPEC under the checker, with the rest taken from config. The run may be out of
// memory or rejected, but not in error.
func Replay(tb testing.TB, spec string, config sim.Config) result.Record {
	tb.Helper()
	config.Policy, config.Check = Spec(tb, spec), true
	record, err := sim.Run(tb.Context(), config)
	require.NoError(tb, err)
	if record.Run.Status == result.StatusError {
		tb.Fatalf("%s on %s: %s", spec, config.Trace.Name, *record.Run.Error)
	}
	return record
}

// Run replays a script, as Replay does, and keeps its allocations.
func Run(tb testing.TB, spec, text string, config sim.Config) result.Record {
	tb.Helper()
	config.Trace, config.Detail.Allocations = Trace(tb, text), true
	return Replay(tb, spec, config)
}

// Offsets returns where each block was first placed, by name, counted from the first block's address.
func Offsets(record result.Record) map[string]units.Bytes {
	offsets := map[string]units.Bytes{}
	var base uint64
	for _, a := range record.Allocations {
		if a.Address == nil {
			continue
		}
		if len(offsets) == 0 {
			base = *a.Address
		}
		offsets[a.ID] = units.Bytes(*a.Address - base)
	}
	return offsets
}
