package policies

import (
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies/internal/ring"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

type bufferPoolOptions struct {
	IdleTimeout units.Nanos `option:"idle_timeout" help:"on a miss, buffers that have been idle for longer go back to the driver" tune:"0s,100us,1ms,10ms,100ms,1s,10s"`
}

// bufferPool keeps each freed buffer for a later request of exactly the same size, newest first,
// as many graphics and compute libraries do. A miss first returns the buffers that have been idle
// too long, then asks the driver; if that refuses, every idle buffer is returned and it asks again.
//
// Invariants: a buffer is one region of the driver's, and is never split. An idle buffer is in
// two rings: that of its shape, and that of all, both oldest first.
// Every operation takes constant time, amortised over the buffers that it returns.
type bufferPool struct {
	env     Env
	timeout units.Nanos
	live    []*buffer // by slot
	shapes  map[bufferShape]*ring.Ring[buffer]
	idle    ring.Ring[buffer]
	retries int64
}

type bufferShape struct{ size, alignment units.Bytes }

type buffer struct {
	shape          bufferShape
	region         units.Extent
	idleSince      units.Nanos
	inShape, inAll ring.Link[buffer]
}

func init() {
	Register(Definition[bufferPoolOptions]{
		Name:     "bufferpool",
		Summary:  "reuses a buffer only for exactly the same size, and trims idle ones",
		Defaults: bufferPoolOptions{IdleTimeout: units.Second},
		Variants: []string{"idle_timeout=1ms"},
		New: func(env Env, o bufferPoolOptions) (Policy, error) {
			return &bufferPool{env: env, timeout: o.IdleTimeout, shapes: map[bufferShape]*ring.Ring[buffer]{}}, nil
		},
	})
}

func (p *bufferPool) Alloc(r Request) (Placement, error) {
	shape := bufferShape{size: r.Size, alignment: r.Alignment}
	var b *buffer
	if peers := p.shapes[shape]; peers != nil && peers.Newest() != nil {
		b = peers.Newest()
		b.inShape.Remove()
		b.inAll.Remove()
	} else {
		region, err := p.create(r)
		if err != nil {
			return Placement{}, err
		}
		b = &buffer{shape: shape, region: region}
	}
	*slots.At(&p.live, r.Slot) = b
	return placeInRegion(b.region, r.Alignment), nil
}

func (p *bufferPool) create(r Request) (units.Extent, error) {
	deadline := p.env.Host.Now() - p.timeout
	for b := p.idle.Oldest(); b != nil && b.idleSince < deadline; b = p.idle.Oldest() {
		p.release(b)
	}
	region, err := allocRegion(&p.env, r)
	if isOutOfMemory(err) && p.idle.Oldest() != nil {
		p.Trim(0)
		p.retries++
		return allocRegion(&p.env, r)
	}
	return region, err
}

func (p *bufferPool) Free(block Block) {
	b := p.live[block.Slot]
	peers := p.shapes[b.shape]
	if peers == nil {
		peers = &ring.Ring[buffer]{}
		p.shapes[b.shape] = peers
	}
	b.idleSince = p.env.Host.Now()
	peers.Push(&b.inShape, b)
	p.idle.Push(&b.inAll, b)
}

func (p *bufferPool) release(b *buffer) {
	b.inShape.Remove()
	b.inAll.Remove()
	if p.shapes[b.shape].Oldest() == nil {
		delete(p.shapes, b.shape)
	}
	p.env.Driver.Free(b.region.Address)
}

func (p *bufferPool) Trim(trace.Pool) {
	for b := p.idle.Oldest(); b != nil; b = p.idle.Oldest() {
		p.release(b)
	}
}

func (p *bufferPool) Stats() Stats { return Stats{Retries: p.retries} }
