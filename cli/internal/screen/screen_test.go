package screen

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAShortPathKeepsItsFile(t *testing.T) {
	assert.Equal(t, "a/b.py:1 in f", shortPath("a/b.py:1 in f", 20))
	assert.Equal(t, `...\b.py:1 in f`, shortPath(`C:\some\where\b.py:1 in f`, 5))
}
