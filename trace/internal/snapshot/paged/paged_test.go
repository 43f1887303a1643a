package paged

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestKeepLeavesItsElementsInPlace(t *testing.T) {
	var list List[int]
	for i := range 4 * pageLength {
		*list.Add() = i
	}
	list.Keep(2*pageLength-1, 3*pageLength)
	assert.Equal(t, 2*pageLength-1, *list.At(2*pageLength - 1))
	assert.Equal(t, 3*pageLength-1, *list.At(3*pageLength - 1))
	assert.Nil(t, list.pages[0])
	assert.Nil(t, list.pages[3])
}
