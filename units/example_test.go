package units_test

import (
	"fmt"
	"log"

	"github.com/allocsim/allocsim/units"
)

func ExampleParseBytes() {
	size, err := units.ParseBytes("1.5 GB")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(int64(size), size, size.RoundUp(2*units.MiB).Exact())
	// Output: 1500000000 1.40 GiB 1432MiB
}
