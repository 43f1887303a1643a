package hw_test

import (
	"fmt"
	"log"

	"github.com/allocsim/allocsim/hw"
)

func ExampleParse() {
	profile, err := hw.Parse("slow-memory.toml", []byte(`
base = "h200"

[memory]
capacity = "16GiB"
bandwidth = "2400 GB/s"
`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(profile.Name, profile.Capacity, profile.TimeBasis(true), profile.PowerBasis())
	// Output: slow-memory 16 GiB assumed measured
}
