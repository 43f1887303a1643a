package mover

import "github.com/allocsim/allocsim/policies/defrag"

// planFunc is a defragmenter that keeps nothing from one pass to the next.
type planFunc func(defrag.Pass) defrag.Plan

func (f planFunc) Plan(pass defrag.Pass) defrag.Plan { return f(pass) }

func init() {
	register := func(name, summary string, background bool, plan planFunc) {
		Register(defrag.Definition[struct{}]{
			Name: name, Summary: summary, Background: background, New: func(struct{}) defrag.Defragmenter { return plan },
		})
	}
	register(Compact, "moves every block to the lowest place that is free for it", false, planCompact)
	register("window", "slides the cheapest run of blocks that opens a hole for the request", false, planWindow)
	register("incremental", "copies the highest blocks into low holes in the background, within defrag_budget", true, planIncremental)
}

func planCompact(pass defrag.Pass) defrag.Plan {
	return defrag.Plan{Moves: planner{pass.Trial}.Compact(pass.Blocks, pass.Request).Moves, Thorough: true}
}

func planWindow(pass defrag.Pass) defrag.Plan {
	p := planner{pass.Trial}
	if pass.Reason == defrag.Upkeep {
		return defrag.Plan{Moves: p.Gather(pass.Blocks).Moves}
	}
	if window, ok := p.Window(pass.Blocks, pass.Request, pass.Goal); ok || pass.Reason == defrag.Failure {
		return defrag.Plan{Moves: window.Moves}
	}
	// The pool must grow. The last pages that compaction would save cost the most moves.
	compacted := p.Compact(pass.Blocks, pass.Request)
	if gain := pass.Top - compacted.Top; gain > 0 && gain >= pass.MinGain {
		limit := (compacted.Top + pass.MinGain/2).RoundUp(pass.Page)
		if cheaper, ok := p.Window(pass.Blocks, pass.Request, min(limit, pass.Top-1)); ok {
			return defrag.Plan{Moves: cheaper.Moves}
		}
	}
	return defrag.Plan{Moves: compacted.Moves, Thorough: true}
}

func planIncremental(pass defrag.Pass) defrag.Plan {
	return defrag.Plan{Moves: planner{pass.Trial}.Evacuate(pass.Blocks, pass.Budget).Moves}
}
