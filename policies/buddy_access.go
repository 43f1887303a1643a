package policies

import (
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// watchedBuddy is a buddy with enable_access_analysis. Allocating a block counts as an access.
type watchedBuddy struct {
	*buddy
	host     Host
	lives    []blockLife // by slot
	accesses int
	// lifetime and idle are sums over the ended lives; idle is the time from last access to free.
	lifetime, idle float64
	ended          int
}

type blockLife struct{ born, lastUse units.Nanos }

func (w *watchedBuddy) Alloc(r Request) (Placement, error) {
	placement, err := w.buddy.Alloc(r)
	if err == nil {
		slots.At(&w.lives, r.Slot).born = w.host.Now()
		w.Touch(r.Slot)
	}
	return placement, err
}

func (w *watchedBuddy) Touch(slot trace.Slot) {
	w.accesses++
	w.lives[slot].lastUse = w.host.Now()
	if w.Mover != nil {
		w.Mover.Touch(slot)
	}
}

func (w *watchedBuddy) Free(b Block) {
	life, now := w.lives[b.Slot], w.host.Now()
	w.lifetime += float64(now - life.born)
	w.idle += float64(now - life.lastUse)
	w.ended++
	w.buddy.Free(b)
}

func (w *watchedBuddy) Stats() Stats {
	stats := w.buddy.Stats()
	stats.Other["accesses"] = float64(w.accesses)
	setMean(stats, "mean_lifetime_ns", w.lifetime, w.ended)
	setMean(stats, "mean_idle_ns", w.idle, w.ended)
	return stats
}
