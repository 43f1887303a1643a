package hw

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryShippedProfileLoads(t *testing.T) {
	for _, p := range List() {
		require.NoError(t, p.Validate())
	}
}
