package replay

import (
	"fmt"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim/internal/engine"
)

// Begin starts the engine and gives the policy the blocks that were live before the history. With
// resume, a policy that can do so takes over their recorded layout; otherwise they are packed afresh.
func (p *Player) Begin(resume bool) {
	env := p.Env()
	if p.Policy.Traits().NeedsFuture {
		env.Future = p.trace
	}
	var preload func()
	if p.trace.Start.MidRun() {
		preload = func() { p.preload(resume) }
	}
	if p.Start(env, preload); p.Stopped {
		return
	}
	if p.trace.Summary.PeakEvent == engine.BeforeHistory {
		p.AtPeak()
	} else {
		p.Landmark(false)
	}
	p.Next()
}

func (p *Player) preload(resume bool) {
	start := p.trace.Start
	restorer, canRestore := p.Allocator().(policies.Restorer)
	if resume = resume && canRestore; !resume {
		p.Assume(fmt.Sprintf("The history starts mid-run, and the run starts from its %d live blocks packed afresh, "+
			"so its footprint is an estimate that is likely to be low.", len(start.Blocks)))
	} else if err := p.Driver.Adopt(start.Segments); err != nil {
		engine.Fail("%v", err)
	} else if err := restorer.Restore(start); err != nil {
		engine.Fail("the recorded layout cannot be restored: %v", err)
	}
	for i := 0; i < len(start.Blocks) && !p.Stopped; i++ {
		p.Preload(&start.Blocks[i], resume)
	}
}
