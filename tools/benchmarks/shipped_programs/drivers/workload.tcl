# Calls, arithmetic, lists, dictionaries, strings, regular expressions and big numbers.

proc fibonacci n {
    expr {$n < 2 ? $n : [fibonacci [expr {$n - 1}]] + [fibonacci [expr {$n - 2}]]}
}

proc expect {actual expected} {
    if {$actual != $expected} {error "$actual is not $expected"}
}

proc round {} {
    expect [fibonacci 22] 17711

    for {set i 0} {$i < 20000} {incr i} {lappend words [format w%x [expr {$i * 7919 % 5000}]]}
    foreach word [split [string map {w W} [join [lsort $words]]]] {
        if {[regexp {^W([0-9a-f]+)$} $word -> digits]} {dict incr counts $digits}
    }
    expect [dict size $counts] 5000

    set factorial 1
    for {set i 1} {$i <= 1000} {incr i} {set factorial [expr {$factorial * $i}]}
    expect [string length $factorial] 2568
}

time round [lindex $argv 0]
