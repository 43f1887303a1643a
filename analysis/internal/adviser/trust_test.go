package adviser

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/internal/script"
	"github.com/allocsim/allocsim/internal/simtest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func recordedAs(t *testing.T, recorded trace.Recorded, steps string) *trace.Trace {
	t.Helper()
	job, err := script.Parse(trace.Header{Recorded: recorded}, steps)
	require.NoError(t, err)
	return job
}

func said(a advice.Advice) string { return strings.Join(a.Assumptions, " ") }

func TestAJobThatFailedIsNeverSimplySaidToFit(t *testing.T) {
	const steps = "alloc a 100MiB; alloc b 100MiB failed"
	oom := &trace.OOM{Size: 100 * units.MiB}
	for name, c := range map[string]struct {
		recorded trace.Recorded
		capacity units.Bytes
		verdict  advice.Verdict
		unproven bool
	}{
		"in unknown memory":   {recorded: trace.Recorded{OOM: oom}, verdict: advice.Full},
		"in its own capacity": {recorded: trace.Recorded{OOM: oom, Policies: []string{"torch"}, Capacity: units.GiB}, verdict: advice.Fragmented, unproven: true},
		"under its own limit": {recorded: trace.Recorded{OOM: oom, Policies: []string{"torch"}, Limit: units.GiB}, verdict: advice.Fragmented, unproven: true},
		"given more":          {recorded: trace.Recorded{OOM: oom, Policies: []string{"torch"}, Capacity: units.MiB}, capacity: units.GiB, verdict: advice.Fits},
	} {
		answer := ask(t, advice.Question{Config: sim.Config{Trace: recordedAs(t, c.recorded, steps), Capacity: c.capacity}})
		assert.Equal(t, c.verdict, answer.Verdict, name)
		assert.Equal(t, c.unproven, answer.Unproven, name)
	}
}

func TestACaughtFailureIsNotTheEndOfTheTrace(t *testing.T) {
	recorded := trace.Recorded{OOM: &trace.OOM{Size: 600 * units.MiB}, Capacity: units.GiB}
	ends := ask(t, advice.Question{Config: sim.Config{Trace: recordedAs(t, recorded, pinned+" failed")}})
	assert.Contains(t, said(ends), "ends at its OOM")
	goesOn := ask(t, advice.Question{Config: sim.Config{Trace: recordedAs(t, recorded, pinned+" failed; alloc less 1MiB")}})
	assert.Contains(t, said(goesOn), "went on after 1 of its 1 failed")
	assert.NotContains(t, said(goesOn), "ends at its OOM")
}

func TestALimitAboveTheCapacityIsNotSwappedForADefaultShare(t *testing.T) {
	job := recordedAs(t, trace.Recorded{Policies: []string{"bfc:preallocate=false"}, Limit: 8 * units.GiB, LimitBelow: 9 * units.GiB}, "alloc a 1GiB")
	answer := ask(t, advice.Question{Config: sim.Config{Trace: job, Capacity: 1200 * units.MiB}})
	assert.Equal(t, advice.Fits, answer.Verdict)
	assert.Equal(t, 176*units.MiB, *answer.Headroom)
	assert.Contains(t, said(answer), "limit of 8 GiB is kept")
	assert.NotContains(t, said(answer), "cautious")
}

func TestAJobThatNothingHelpsLearnsWhatWould(t *testing.T) {
	const steps = "alloc big 600MiB; free big; alloc pin 21MiB; alloc again 600MiB"
	config := sim.Config{Trace: simtest.Trace(t, steps), Capacity: 621 * units.MiB}
	answer := ask(t, advice.Question{Config: config})
	require.Empty(t, answer.Recommendations)
	require.Len(t, answer.Remedies, 2)
	assert.Equal(t, "It takes more memory, or asking for less: the present settings need at least 1.17 GiB.", answer.Remedies[0])
	assert.Contains(t, answer.Remedies[1], "comes closest, and needs 622 MiB.")

	config.Capacity, config.Limit = 0, 600*units.MiB
	assert.Equal(t, []string{"If the device has room, raise the memory fraction: the live bytes alone need at least 621 MiB."},
		ask(t, advice.Question{Config: config}).Remedies)
}

func TestAnUnsizedFailureIsThatOfTheRecordedAllocator(t *testing.T) {
	job := recordedAs(t, trace.Recorded{Policies: []string{"bfc:preallocate=false"}, Limit: units.GiB, OOM: &trace.OOM{}}, "alloc a 400MiB; free a")
	answer := ask(t, advice.Question{Config: sim.Config{Trace: job, Policy: simtest.Spec(t, "bfc")}})
	assert.Contains(t, said(answer), "least that would fail, 512")
	assert.Equal(t, advice.Fits, answer.Verdict)
}

// brittle breaks where it should run out of memory.
type brittle struct{ policies.Policy }

func (b brittle) Alloc(r policies.Request) (policies.Placement, error) {
	placement, err := b.Policy.Alloc(r)
	if err != nil {
		err = errors.New("broken")
	}
	return placement, err
}

func init() {
	policies.Register(policies.Definition[struct{}]{Name: "brittle", New: func(env policies.Env, _ struct{}) (policies.Policy, error) {
		spec, _ := policies.Parse("direct")
		inner, err := spec.New(env)
		return brittle{inner}, err
	}})
}

func TestAFaultInAProbeIsAnError(t *testing.T) {
	_, err := Advise(t.Context(), advice.Question{Config: sim.Config{Trace: simtest.Trace(t, pinned), Policy: simtest.Spec(t, "brittle")}})
	require.ErrorContains(t, err, "broken")
}

func TestABracketNeverShowsEqualEnds(t *testing.T) {
	assert.Equal(t, "between 1 GiB and 2 GiB", between(units.GiB, 2*units.GiB))
	assert.Equal(t, "at about 1.86 GiB", between(1904*units.MiB, 1906*units.MiB))
}

func TestSettingsThatFailAreNeverSaidToNeedLessThanTheMemory(t *testing.T) {
	const steps = "alloc a 300MiB; free a; alloc b 400MiB; alloc pin 20MiB; free b; alloc c 410MiB"
	answer := ask(t, advice.Question{Config: sim.Config{Trace: simtest.Trace(t, steps), Capacity: 704 * units.MiB}})
	assert.Equal(t, advice.Fragmented, answer.Verdict)
	assert.Equal(t, 430*units.MiB, answer.Current.Smallest)
	assert.Equal(t, 710*units.MiB, answer.Current.Safe)
}
