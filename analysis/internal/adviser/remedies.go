package adviser

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/units"
)

// remedy says how much more memory would do, where the limit could be raised or no setting helps.
func (a *adviser) remedy(ctx context.Context) error {
	need, who := a.need, "the present settings need"
	if a.Verdict == advice.Full {
		need, who = a.Memory+*a.Shortfall, "the live bytes alone need"
	}
	if a.Verdict == advice.Fits || need <= a.Memory || a.leaks {
		return nil
	}
	cured := slices.ContainsFunc(a.Causes, func(c advice.Cause) bool { return c.Proof != nil && c.Proof.Completes })
	helpless := a.Verdict == advice.Fragmented && len(a.Recommendations) == 0 && !cured
	if a.Limited && need <= units.Bytes(a.Run.CapacityBytes) {
		addf(&a.Remedies, "If the device has room, %s: %s at least %v.", cmp.Or(a.tuning.RaiseLimit, "raise the allocator's limit"), who, need)
	} else if helpless {
		addf(&a.Remedies, "It takes more memory, or asking for less: %s at least %v.", who, need)
	}
	if !helpless {
		return nil
	}
	ranked, err := a.rankIn(ctx, a.Control.Safe)
	if len(ranked) > 0 && ranked[0].Safe < scale(a.Control.Safe, 1-equalShare) {
		a.Remedies = append(a.Remedies, sentences(fmt.Sprintf("%s comes closest, and needs %v.", ranked[0].Env, ranked[0].Safe), ranked[0].Note))
	}
	return err
}

// caution warns of each popular setting that fails in the job's memory, or makes the pool much
// larger when there is memory to spare.
func (a *adviser) caution(ctx context.Context, reference *result.Run) error {
	if a.tuning.Note != "" && len(a.Recommendations)+len(a.Savings) > 0 {
		a.Cautions = append(a.Cautions, a.tuning.Note)
	}
	for _, c := range a.candidates(a.tuning.Popular) {
		own, err := a.runIn(ctx, c.search, a.Memory)
		if err != nil {
			return err
		}
		roomy, err := a.runIn(ctx, c.search, c.search.Ample())
		if err != nil {
			return err
		}
		name := cmp.Or(c.Name, c.Line)
		growth := float64(roomy.PeakPoolBytes) / float64(max(reference.PeakPoolBytes, 1))
		listed := slices.ContainsFunc(slices.Concat(a.Recommendations, a.Savings), func(s advice.Setting) bool { return s.Env == c.Line })
		if !listed {
			name = "The popular " + name + " is left out: it"
		}
		switch swells := growth > 1+harmShare; {
		case c.Unlikely && !listed:
			a.Cautions = append(a.Cautions, sentences(name+" may do nothing here.", c.Note))
		case own.OOM && swells:
			addf(&a.Cautions, "%s runs out of memory here, and with memory to spare it reserves %.1f times as much.", name, growth)
		case own.OOM:
			addf(&a.Cautions, "%s runs out of memory here.", name)
		case swells && listed:
			addf(&a.Cautions, "%s suits only tight memory: with more, it reserves %.1f times as much.", name, growth)
		case swells:
			addf(&a.Cautions, "%s can reserve %.1f times as much.", name, growth)
		}
	}
	return nil
}

func addf(sentences *[]string, format string, args ...any) {
	*sentences = append(*sentences, fmt.Sprintf(format, args...))
}
