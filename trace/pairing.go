package trace

import "github.com/allocsim/allocsim/internal/slots"

// pairing gives each live block a slot, under the key that the file knows it by, such as its
// address. Slots count from 0, so a reader begins with the starting blocks, in order. The zero
// value is ready.
type pairing[K comparable] struct {
	live  map[K]Slot
	slots slots.Pool[Slot]
}

// begin gives a new block its slot. If the key is still live, it returns that block's slot and false.
func (p *pairing[K]) begin(key K) (Slot, bool) {
	if slot, live := p.live[key]; live {
		return slot, false
	}
	if p.live == nil {
		p.live = map[K]Slot{}
	}
	slot := p.slots.Take()
	p.live[key] = slot
	return slot, true
}

// end returns the slot of a live block and makes both key and slot available again.
func (p *pairing[K]) end(key K) (Slot, bool) {
	slot, live := p.live[key]
	if live {
		delete(p.live, key)
		p.slots.Give(slot)
	}
	return slot, live
}

// vacant returns a slot for a failed request, which holds it for that one event.
func (p *pairing[K]) vacant() Slot {
	slot := p.slots.Take()
	p.slots.Give(slot)
	return slot
}
