package policies

import (
	"fmt"
	"math/bits"

	"github.com/allocsim/allocsim/internal/prefetch"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies/internal/ring"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

type slabOptions struct {
	MaxObjectSize      units.Bytes `option:"max_object_size" min:"1" help:"larger requests go to the fallback" tune:"1KiB..16MiB"`
	SlabSize           units.Bytes `option:"slab_size" min:"1" max:"1GiB" help:"size of a slab, rounded up to whole pages" tune:"64KiB..64MiB"`
	ClassesPerDoubling int         `option:"classes_per_doubling" choices:"1,2,4,8,16" help:"size classes between one power of two and the next"`
	MaxEmptySlabs      int         `option:"max_empty_slabs" min:"0" help:"empty slabs that each class keeps from the driver" tune:"0..16"`
	fallbackOptions
}

func (o *slabOptions) Validate() error {
	if o.MaxObjectSize > o.SlabSize {
		return fmt.Errorf("max_object_size %s is above slab_size %s", o.MaxObjectSize.Exact(), o.SlabSize.Exact())
	}
	return o.resolve()
}

// slabAllocator rounds a small request up to a size class and serves it from a slab: a region cut
// into objects of that one size. Partly used slabs are taken before empty ones, so that empty ones
// can go back to the driver. Large or specially aligned requests, and those for which no slab
// can be had, go to the fallback.
//
// Invariant: a slab is in its class's partial ring if it has both live and free objects, in the
// empty ring if it has no live ones, and in neither if it is full.
// Every operation takes constant time, besides the fallback's.
type slabAllocator struct {
	env      Env
	options  slabOptions
	slabSize units.Bytes
	classes  []*slabClass // by classIndex
	owners   []*slab      // by slot; nil for a block of the fallback's
	fallback fallback
}

type slabClass struct {
	size           units.Bytes
	partial, empty ring.Ring[slab]
	emptyCount     int
}

type slab struct {
	class *slabClass
	link  ring.Link[slab]
	base  units.Address
	// The objects from fresh on have never been used; freed lists the others that are free.
	fresh, live, objects int32
	freed                []int32
}

func init() {
	Register(Definition[slabOptions]{
		Name:    "slab",
		Summary: "size classes in slabs, with a fallback policy for large requests",
		Defaults: slabOptions{
			MaxObjectSize: 256 * units.KiB, SlabSize: 2 * units.MiB, ClassesPerDoubling: 4, MaxEmptySlabs: 1,
			fallbackOptions: fallbackOptions{Fallback: "best-fit"},
		},
		Variants: []string{
			"slab_size=16KiB,max_object_size=15000,classes_per_doubling=1,max_empty_slabs=0",
			"fallback=[tlsf:defrag=compact]", "fallback=direct",
		},
		Traits: func(o slabOptions) Traits { return o.traits() },
		New: func(env Env, o slabOptions) (Policy, error) {
			inner, err := newFallback(env, o.fallbackOptions)
			return &slabAllocator{env: env, options: o, slabSize: o.SlabSize.RoundUp(env.PageSize), fallback: inner}, err
		},
	})
}

func (a *slabAllocator) Alloc(r Request) (Placement, error) {
	owner := slots.At(&a.owners, r.Slot)
	if *owner = a.slabFor(&r); *owner != nil {
		return (*owner).take(), nil
	}
	return a.fallback.alloc(r, a.releaseEmpty)
}

// slabFor returns a slab of the partial ring that suits the request, or nil.
func (a *slabAllocator) slabFor(r *Request) *slab {
	if r.Size > a.options.MaxObjectSize || r.Alignment != a.env.Alignment {
		return nil
	}
	class := a.classOf(r.Size)
	if s := class.partial.Newest(); s != nil {
		return s
	}
	s := class.empty.Newest()
	if s != nil {
		s.link.Remove()
		class.emptyCount--
	} else if s = a.newSlab(class); s == nil {
		return nil
	}
	class.partial.Push(&s.link, s)
	return s
}

// classOf cuts each doubling of size, counted in units of the device's alignment, into equal steps.
func (a *slabAllocator) classOf(size units.Bytes) *slabClass {
	below := uint64((size - 1) / a.env.Alignment)
	stepBits := bits.Len(uint(a.options.ClassesPerDoubling)) - 1
	shift := max(bits.Len64(below)-1-stepBits, 0)
	class := slots.At(&a.classes, int32(shift<<stepBits)+int32(below>>shift))
	if *class == nil {
		*class = &slabClass{size: units.Bytes((below>>shift+1)<<shift) * a.env.Alignment}
	}
	return *class
}

func (a *slabAllocator) newSlab(class *slabClass) *slab {
	if class.size > a.slabSize || a.slabSize > a.env.Driver.Available() {
		return nil
	}
	base, err := a.env.Driver.Alloc(a.slabSize)
	if err != nil {
		return nil
	}
	return &slab{class: class, base: base, objects: int32(a.slabSize / class.size)}
}

func (s *slab) take() Placement {
	object := s.fresh
	if last := len(s.freed) - 1; last >= 0 {
		object, s.freed = s.freed[last], s.freed[:last]
	} else {
		s.fresh++
	}
	if s.live++; s.live == s.objects {
		s.link.Remove()
	}
	return Placement{Address: s.base.Add(units.Bytes(object) * s.class.size), Size: s.class.size}
}

func (a *slabAllocator) Free(b Block) {
	s := a.owners[b.Slot]
	if s == nil {
		a.fallback.policy.Free(b)
		return
	}
	class := s.class
	if s.live == s.objects {
		class.partial.Push(&s.link, s)
	}
	s.freed = append(s.freed, int32(b.Address.Sub(s.base)/class.size))
	if s.live--; s.live > 0 {
		return
	}
	s.link.Remove()
	if class.emptyCount == a.options.MaxEmptySlabs {
		a.env.Driver.Free(s.base)
		return
	}
	s.fresh, s.freed = 0, s.freed[:0]
	class.empty.Push(&s.link, s)
	class.emptyCount++
}

// releaseEmpty returns every empty slab to the driver, and says whether there was any.
func (a *slabAllocator) releaseEmpty() (released bool) {
	for _, class := range a.classes {
		for ; class != nil && class.emptyCount > 0; class.emptyCount-- {
			s := class.empty.Oldest()
			s.link.Remove()
			a.env.Driver.Free(s.base)
			released = true
		}
	}
	return released
}

func (a *slabAllocator) Trim(pool trace.Pool) {
	a.releaseEmpty()
	a.fallback.trim(pool)
}

func (a *slabAllocator) Touch(slot trace.Slot) {
	if a.owners[slot] == nil {
		a.fallback.touch(slot)
	}
}

func (a *slabAllocator) FreeRequested(b Block) {
	if a.owners[b.Slot] == nil {
		a.fallback.freeRequested(b)
	}
}

func (a *slabAllocator) Synchronized() { a.fallback.synchronized() }

func (a *slabAllocator) Stats() Stats { return a.fallback.stats() }

func (a *slabAllocator) Prefetch(frees prefetch.Frees) (sum prefetch.Sum) {
	for _, slot := range frees {
		if int(slot) < len(a.owners) && a.owners[slot] != nil {
			sum += prefetch.Sum(a.owners[slot].live)
		}
	}
	return sum + a.fallback.prefetch(frees)
}
