# Both debuggers run this, and must print the same values and the same lines that start with `=`.
set pagination off
set confirm off
set history save off
set print static-members off
set print sevenbit-strings off
set print union on
set demangle-style gnu-v3
set non-stop off
set print symbol-loading off
set print object on

define count
  dont-repeat
  set $i = 0
  while 1
    set $i++
    if $i == 2
      loop_continue
    end
    if $i > $arg0
      loop_break
    end
    eval "echo = round %d\\n", $i
  end
end
document count
= Counts,
if it can.
end
help count
count 3
alias hex = print/x
hex 255
init-if-undefined $kept = 1
init-if-undefined $kept = 2
print $kept + 10 * $_isvoid($never)

define hook-stop
  echo = stopped\n
end
define hook-up
  echo = before\n
end
define hookpost-up
  echo = after\n
end
break visit
commands
  printf "= hit %d\n", $_hit_bpnum
end
condition 1 round > LIMIT - 4 && $_caller_is("main")
run
print round
print LIMIT
print MAX(MAX(1, LIMIT), 2) -BELOW
print FIELD(padded.inner, count)
print TEXT(a + b)
print SUM(1, 2, 3)
print total
print $_regex("lane", "l.n")
set print frame-arguments all
pipe frame | sed -n 's/.*\(inner=.*\), round.*/= \1/p'
with print frame-arguments none -- | -d @ frame @ sed -n 's/.*(\(.*\)).*/= \1/p'
up
down-silently
up-silently
print LIMIT

print a == b
print (a - b).y
print -a
print b[1]
print (*handle).x
print handle->y
print dynamic_cast<Extra *>(base)->more
print dynamic_cast<Unrelated *>(base)
whatis typeof(&a.x)
print (typeof(padded.c)) 65537
set print object off
print (long) base == (long) &derived
pipe print base | sed 's/^[^ ]* //; s/0x.*//'
set print object on

print runs
with print repeats 3 -- print runs
print -array-indexes -elements 3 -- runs
with print repeats unlimited -- print *word@8
print -null-stop -- word
with print max-depth 1 -- print *&padded.inner
set output-radix 16
print padded.inner
print a
set output-radix 10
set language fortran
print 2 ** 3 .eq. 8
set language c
print 1 < 2
set language auto
print 1 < 2
x/3dw runs
print $_ - runs
print $__
find runs, +48, 7
print $numfound
thread name worker
pipe thread find work | grep -c worker | sed 's/^/= /'
pipe ptype/o Padded | sed 's/^/= /; s/  */ /g'
# gdb may repeat a label, and puts a space after a star.
pipe ptype Guarded | sed 's/\* /*/; s/^/= /' | awk 'NF > 1 && !seen[$0]++'
with print max-depth 0 -- print a
list 12,12
pipe search operator | cut -f1 | sed 's/^/= /'
pipe search operator | cut -f1 | sed 's/^/= /'
pipe reverse-search struct | cut -f1 | sed 's/^/= /'
frame apply level 0 -q print twice = 6
taas -q print $_thread
pipe demangle _Z3addii | sed 's/^/= /'

delete
continue
print $_exitcode
print $_isvoid($_exitsignal)
