package policies

import (
	"github.com/allocsim/allocsim/policies/internal/heapcore"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// bumpArena places each block right above the last. A free gives nothing back, but when the last
// live block goes, placing starts again from the bottom. It suits programs that free everything
// between steps; one long-lived block makes it grow without end. Nearly every request would then
// call the driver, so it grows by at least an eighth.
//
// Invariant: every live block lies below top. Every operation takes constant time.
type bumpArena struct {
	arena   *heapcore.Arena
	granule units.Bytes
	top     units.Bytes
	live    int
	resets  int64
}

func init() {
	Register(Definition[heapcore.ArenaOptions]{
		Name:     "arena",
		Summary:  "bump allocation, reset when the last block is freed",
		Variants: []string{"preallocate=true"},
		New: func(env Env, o heapcore.ArenaOptions) (Policy, error) {
			h, err := heapcore.NewArena(env, o)
			h.StepShare = 1.0 / 8
			return &bumpArena{arena: h, granule: env.Alignment}, err
		},
	})
}

func (a *bumpArena) Alloc(r Request) (Placement, error) {
	size := r.Size.RoundUp(a.granule)
	// The padding is known only once the address is, so room is made for the most there can be.
	room := size + r.Alignment - a.granule
	if room > a.arena.Span {
		return Placement{}, a.arena.TooLong(room)
	}
	offset := a.top
	if left := a.arena.UntilBoundary(offset); room > left && offset+left < a.arena.Limit {
		offset += left
	}
	if err := a.arena.Grow(offset + room); err != nil {
		return Placement{}, err
	}
	unaligned := a.arena.Address(offset)
	address := unaligned.RoundUp(r.Alignment)
	a.top = offset + address.Sub(unaligned) + size
	a.live++
	return Placement{Address: address, Size: size}, nil
}

func (a *bumpArena) Free(Block) {
	if a.live--; a.live == 0 {
		a.top = 0
		a.resets++
	}
}

func (a *bumpArena) Trim(trace.Pool) { a.arena.Shrink(a.top) }

func (a *bumpArena) Stats() Stats {
	return Stats{Other: map[string]float64{"resets": float64(a.resets)}}
}
