package hint_test

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/allocsim/allocsim/internal/hint"
)

func TestRewordReachesEveryOptionAndLeavesUsersTextAlone(t *testing.T) {
	inner := hint.Errorf("%w; raise %s", io.EOF, hint.MaxRuns)
	outer := hint.Errorf("%s: %w, or set %v", "the Out option.csv", inner, hint.Out)
	err := fmt.Errorf("read: %w", errors.Join(outer, hint.Errorf("see %s", hint.Limit)))

	assert.ErrorIs(t, err, io.EOF)
	assert.Equal(t, "read: the Out option.csv: EOF; raise the MaxRuns option, or set the Out option\nsee the Limit option", err.Error())
	assert.Equal(t, "read: the Out option.csv: EOF; raise -MaxRuns, or set -Out\nsee -Limit",
		hint.Text(err, func(option string) string { return "-" + option }))
}
