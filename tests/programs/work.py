"""Parsing, exceptions, generators, threads, signals and a fork."""
import ast, decimal, hashlib, json, os, pickle, re, signal, threading

tree = ast.dump(ast.parse(open(ast.__file__).read()))
print(hashlib.sha256(tree.encode()).hexdigest(), len(re.findall(r"Name\(id='(\w+)'", tree)))
print(pickle.loads(pickle.dumps(json.loads(json.dumps({n: [n / 7, str(n)] for n in range(20)})))))
print(decimal.Decimal(2).sqrt(), 7**300 % (10**40 + 1))


def endless(n):
    yield n
    yield from endless(n + 1)


try:
    sum(endless(0))
except RecursionError as error:
    print(error)
sums = []
threads = [threading.Thread(target=lambda: sums.append(sum(range(50000)))) for _ in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
signal.signal(signal.SIGUSR1, lambda *_: print("signalled", sums))
signal.raise_signal(signal.SIGUSR1)
if os.fork() == 0:
    os._exit(3)
print(os.wait()[1])
