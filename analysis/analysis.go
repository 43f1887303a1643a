// Package analysis answers questions about a trace that take many replays: how much memory each
// policy needs (Fit), and why a job ran out of memory and what to set (Advise).
package analysis

import (
	"context"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/analysis/internal/adviser"
)

// Advise says whether a job fits its memory and, if not, why. It tries the settings that users of
// the job's allocator can deploy, ranks those that work, and says how far to trust the answer.
func Advise(ctx context.Context, q advice.Question) (advice.Advice, error) {
	return adviser.Advise(ctx, q)
}
