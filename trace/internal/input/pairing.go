package input

import (
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/trace/model"
)

// Pairing gives each live block a slot, under the key that the file knows it by, such as its
// address. Slots count from 0, so a reader begins with the starting blocks, in order. The zero
// value is ready.
type Pairing[K comparable] struct {
	live  map[K]model.Slot
	slots slots.Pool[model.Slot]
}

// Begin gives a new block its slot. If the key is still live, it returns that block's slot and false.
func (p *Pairing[K]) Begin(key K) (model.Slot, bool) {
	if slot, live := p.live[key]; live {
		return slot, false
	}
	if p.live == nil {
		p.live = map[K]model.Slot{}
	}
	slot := p.slots.Take()
	p.live[key] = slot
	return slot, true
}

// End returns the slot of a live block and makes both key and slot available again.
func (p *Pairing[K]) End(key K) (model.Slot, bool) {
	slot, live := p.live[key]
	if live {
		delete(p.live, key)
		p.slots.Give(slot)
	}
	return slot, live
}

// Vacant returns a slot for a failed request, which holds it for that one event.
func (p *Pairing[K]) Vacant() model.Slot {
	slot := p.slots.Take()
	p.slots.Give(slot)
	return slot
}
