// Package analysis answers questions about a trace that take many replays: how much memory each
// policy needs ([Fit]), why a job ran out of memory and what to set ([Advise]), and what it would
// ask for at another batch size ([Scale], [LargestScale]).
package analysis

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/analysis/internal/adviser"
	"github.com/allocsim/allocsim/analysis/internal/message"
)

// Advise says whether a job fits its memory and, if not, why. It tries the settings that users of
// the job's allocator can deploy, ranks those that work, and says how far to trust the answer.
func Advise(ctx context.Context, q advice.Question) (advice.Advice, error) {
	if isEmpty(q) {
		return advice.Advice{}, errEmpty
	}
	return adviser.Advise(ctx, q)
}

// AdviseRanks answers for the worst of a job's ranks, with settings that suit them all.
func AdviseRanks(ctx context.Context, ranks []advice.Question) (advice.Advice, error) {
	if slices.ContainsFunc(ranks, isEmpty) {
		return advice.Advice{}, errEmpty
	}
	return adviser.AdviseRanks(ctx, ranks)
}

var errEmpty = errors.New("a question needs a trace or a message")

func isEmpty(q advice.Question) bool { return q.Config.Trace == nil && q.Message == nil }

// ReadMessage finds the out-of-memory error of PyTorch, JAX or TensorFlow in a traceback or a log, for
// a Question. If the text has none, the error is advice.ErrNoMessage.
func ReadMessage(text io.Reader) (*advice.Message, error) { return message.Read(text) }
