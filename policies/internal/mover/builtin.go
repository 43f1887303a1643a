package mover

import "github.com/allocsim/allocsim/policies/defrag"

func init() {
	register(Entry{
		Name: Compact, Summary: "moves every block to the lowest place that is free for it",
		Defaults: new(struct{}), start: builtin(planCompact), packs: true,
	})
	register(Entry{
		Name: "window", Summary: "slides the cheapest run of blocks, or moves a few aside, to open a hole for the request",
		Defaults: new(struct{}), start: builtin(planWindow), packs: true,
	})
	register(Entry{
		Name: "incremental", Summary: "copies the highest blocks into low holes in the background, within defrag_budget",
		Defaults: new(struct{}), start: builtin(planIncremental), background: true,
	})
}

// builtin returns the start of a defragmenter that reads the roster itself, and keeps nothing between passes.
func builtin(plan func(planner, defrag.Pass) defrag.Plan) func(options any) planFunc {
	return func(any) planFunc {
		return func(d *mover, pass defrag.Pass) defrag.Plan { return plan(planner{d.roster, &d.trial}, pass) }
	}
}

func planCompact(p planner, pass defrag.Pass) defrag.Plan {
	return defrag.Plan{Moves: p.Compact(pass.Request).Moves, Thorough: true}
}

func planWindow(p planner, pass defrag.Pass) defrag.Plan {
	if pass.Reason == defrag.Upkeep {
		return defrag.Plan{Moves: p.Gather().Moves}
	}
	plan, ok := p.Window(pass.Request, pass.Goal)
	if !ok && pass.Reason == defrag.Failure {
		plan, ok = p.Force(pass.Request, pass.Goal)
	}
	if ok {
		return defrag.Plan{Moves: plan.Moves}
	}
	if pass.Reason == defrag.Failure {
		return defrag.Plan{}
	}
	// The pool must grow, and compaction shows how little it could. The last pages that this would save cost the most moves.
	least := p.Compact(pass.Request).Top
	if gain := pass.Top - least; gain > 0 && gain >= pass.MinGain {
		limit := (least + pass.MinGain/2).RoundUp(pass.Page)
		if plan, ok := p.Window(pass.Request, min(limit, pass.Top-1)); ok {
			return defrag.Plan{Moves: plan.Moves}
		}
	}
	return defrag.Plan{Thorough: true}
}

func planIncremental(p planner, pass defrag.Pass) defrag.Plan {
	return defrag.Plan{Moves: p.Evacuate(pass.Budget).Moves}
}
