package trace_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/trace"
)

func TestAGeneratedTraceHasItsGeneratedName(t *testing.T) {
	const spec = "churn: seed=1, live=10"
	name, err := trace.GeneratedName(spec)
	require.NoError(t, err)
	assert.Equal(t, "churn:live=10", name)
	generated, err := trace.Generate(spec)
	require.NoError(t, err)
	assert.Equal(t, name, generated.Name)

	_, err = trace.GeneratedName("churn:lives=3")
	assert.ErrorContains(t, err, `did you mean "live"?`)
}

func TestEveryListedDefaultIsAGeneratorsDefault(t *testing.T) {
	require.NotEmpty(t, trace.Generators())
	for _, g := range trace.Generators() {
		for _, option := range g.Options {
			name, err := trace.GeneratedName(g.Name + ":" + option.Key + "=" + option.Default)
			require.NoError(t, err)
			assert.Equal(t, g.Name, name)
		}
	}
}
