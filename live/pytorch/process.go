package pytorch

import (
	"errors"
	"fmt"
	"sync"

	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/live/internal/cuda"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/units"
)

// process is the allocators of all GPUs. Each starts at its first request, so that a process makes
// no context on a GPU that it does not use. Its methods may be called from any thread.
type process struct {
	lock       sync.Mutex
	spec       policies.Spec
	limit      units.Bytes
	fractions  map[int]float64
	allocators map[int]*allocator
}

// install chooses the policy. limit is a size, or empty for none.
func (p *process) install(spec, limit string) (err error) {
	p.lock.Lock()
	defer p.lock.Unlock()
	if p.allocators != nil {
		return fmt.Errorf("%s is installed already, and a process has only one policy", p.spec)
	}
	if p.spec, err = policies.Parse(spec); err != nil {
		return err
	}
	switch traits := p.spec.Traits(); {
	case traits.MovesData:
		return fmt.Errorf("%s moves live blocks, and PyTorch's tensors cannot change address; simulate-live can replay a trace with it", p.spec)
	case traits.NeedsFuture:
		return fmt.Errorf("%s needs all requests in advance, which a running job cannot give; simulate-live can replay a trace with it", p.spec)
	}
	if p.limit = 0; limit != "" {
		if p.limit, err = parse.Size(limit); err != nil {
			return fmt.Errorf("limit: %w", err)
		}
	}
	if err := cuda.Load(); err != nil {
		return err
	}
	p.fractions, p.allocators = map[int]float64{}, map[int]*allocator{}
	return nil
}

// setFraction limits a GPU's allocator to a share of the GPU's whole memory, in place of install's limit.
func (p *process) setFraction(ordinal int, fraction float64) error {
	p.lock.Lock()
	defer p.lock.Unlock()
	if p.allocators[ordinal] != nil {
		return errors.New("a policy's limit is fixed when it starts: set the memory fraction before the GPU's first tensor")
	}
	p.fractions[ordinal] = fraction
	return nil
}

func (p *process) allocate(ordinal int, size units.Bytes, stream cuda.Stream) (_ units.Address, err error) {
	p.lock.Lock()
	defer p.lock.Unlock()
	a := p.allocators[ordinal]
	if a == nil {
		if a, err = newAllocator(ordinal, p.spec, func(total units.Bytes) units.Bytes {
			if fraction, ok := p.fractions[ordinal]; ok {
				return max(units.Bytes(fraction*float64(total)), 1)
			}
			return p.limit
		}); err != nil {
			return 0, err
		}
		p.allocators[ordinal] = a
	}
	return a.allocate(size, stream)
}

// with calls do for the allocator of one GPU, if it has started.
func (p *process) with(ordinal int, do func(*allocator)) {
	p.lock.Lock()
	defer p.lock.Unlock()
	if a := p.allocators[ordinal]; a != nil {
		do(a)
	}
}

// each calls do for every allocator that has started.
func (p *process) each(do func(*allocator)) {
	p.lock.Lock()
	defer p.lock.Unlock()
	for _, a := range p.allocators {
		do(a)
	}
}
