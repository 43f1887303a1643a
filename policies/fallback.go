package policies

import (
	"slices"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/prefetch"
	"github.com/allocsim/allocsim/trace"
)

// fallbackOptions are embedded in the options of a policy that leaves some requests to another.
type fallbackOptions struct {
	Fallback string `option:"fallback" help:"the policy for the other requests: a SPEC, in brackets if it has options"`
	// spec is Fallback, parsed once: parsing it for each use would double the work at every level of nesting.
	spec Spec
}

// resolve checks the SPEC and respells it, so that equal policies compare equal.
func (o *fallbackOptions) resolve() error {
	spec, err := Parse(o.Fallback)
	if err != nil {
		return options.Errorf("fallback", "option fallback: %w", err)
	}
	o.Fallback, o.spec = spec.String(), spec
	return nil
}

// traits are the fallback's, but the driver enforces the limit, since two policies share it.
func (o *fallbackOptions) traits() Traits {
	return Traits{MovesData: o.spec.traits.MovesData, NeedsFuture: o.spec.traits.NeedsFuture}
}

// fallback is a policy inside another. Both share the driver and the slots.
type fallback struct {
	policy Policy
	notes  []string
	// retries counts the requests that the outer policy tried again after making room.
	retries int64
}

func newFallback(env Env, o fallbackOptions) (fallback, error) {
	policy, err := o.spec.New(env)
	return fallback{policy: policy, notes: o.spec.Notes()}, err
}

// alloc tries again after a failure for lack of memory, if release gives any back to the driver.
func (f *fallback) alloc(r Request, release func() bool) (Placement, error) {
	placement, err := f.policy.Alloc(r)
	if isOutOfMemory(err) && release() {
		f.retries++
		return f.policy.Alloc(r)
	}
	return placement, err
}

func (f *fallback) trim(pool trace.Pool) {
	if trimmer, ok := f.policy.(Trimmer); ok {
		trimmer.Trim(pool)
	}
}

func (f *fallback) touch(slot trace.Slot) {
	if toucher, ok := f.policy.(Toucher); ok {
		toucher.Touch(slot)
	}
}

func (f *fallback) freeRequested(b Block) {
	if watcher, ok := f.policy.(FreeWatcher); ok {
		watcher.FreeRequested(b)
	}
}

func (f *fallback) synchronized() {
	if watcher, ok := f.policy.(SyncWatcher); ok {
		watcher.Synchronized()
	}
}

// stats returns those of the fallback's statistics that hold for the whole.
func (f *fallback) stats() Stats {
	var stats Stats
	if reporter, ok := f.policy.(Reporter); ok {
		stats = reporter.Stats()
	}
	return Stats{Retries: stats.Retries + f.retries, Limit: stats.Limit, Warnings: slices.Concat(f.notes, stats.Warnings)}
}

func (f *fallback) prefetch(frees prefetch.Frees) prefetch.Sum {
	if policy, ok := f.policy.(prefetch.Policy); ok {
		return policy.Prefetch(frees)
	}
	return 0
}
