"""One series of two readings, as loggers and monitoring tools export it."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

COUNT, HALF = 120, 60
# It passes midnight.
TIMES = [datetime(2025, 1, 16, 23) + timedelta(minutes=row) for row in range(COUNT)]
VALUES = np.random.default_rng(0).normal([20, 50], [1, 3], (COUNT, 2)).round(2)


@dataclass(frozen=True)
class Export:
    text: str
    # The names of the two readings, and of the time column.
    readings: tuple[str, str]
    time: str | None
    # Any further features.
    others: tuple[str, ...] = ()


def rows(form, start=0, end=COUNT):
    return "".join(
        form.format(n=row, t=TIMES[row], s=1_737_068_400 + 60 * row, x=60 * row, a=a, b=b) + "\n"
        for row, (a, b) in list(enumerate(VALUES))[start:end]
    )


def twice(head, form):
    """The head comes again half way, with the time of then."""
    return "".join(head.format(t=TIMES[start]) + rows(form, start, start + HALF) for start in (0, HALF))


LABVIEW = (
    "LabVIEW Measurement\t\nWriter_Version\t2\nReader_Version\t2\nSeparator\tTab\nMulti_Headings\tYes\n"
    "X_Columns\tOne\nOperator\tlab\nDate\t2025/01/16\nTime\t23:00:00.25\n***End_of_Header***\t\n"
) + twice(
    "\t\nChannels\t2\t\t\nSamples\t60\t60\t\nDate\t{t:%Y/%m/%d}\t{t:%Y/%m/%d}\t\nTime\t{t:%X}\t{t:%X}\t\n"
    "Y_Unit_Label\tVolts\tAmps\t\nX_Dimension\tTime\tTime\t\nX0\t0.0E+0\t0.0E+0\t\nDelta_X\t60.0\t60.0\t\n"
    "***End_of_Header***\t\t\t\nX_Value\tU\tI\tComment\n",
    "{x:.6f}\t{a}\t{b}",
)
HOBO = '"Plot Title: shed"\n"#","Date Time, GMT+01:00","Temp, °C","RH, %","Coupler","Host","Stopped"\n'
HOBO_ROW = "{n},{t:%m/%d/%y %I:%M:%S %p},{a},{b}"
INFLUX = (
    "#group,false,false,true,false,false,false\n"
    "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339Nano,double,unsignedLong\n#default,{},,,,,\n"
    ",result,table,_start,_time,a,b\n"
)
INFLUX_ROW = ",2025-01-16T00:00:00Z,{t:%FT%TZ},{a},{b}"
AB = ("a", "b")

EXPORTS = {
    "campbell": Export(
        twice(
            '"TOA5","Mast","CR1000","4711","CR1000.Std.32","CPU:met.CR1","{t:%H}","Min"\n'
            '"TIMESTAMP","RECORD","AirT","RH"\n"TS","RN","","unitless"\n"","","Max","WVc"\n',
            '"{t}",{n},{a},{b}',
        ),
        ("AirT", "RH"),
        "TIMESTAMP",
    ),
    "labview": Export(LABVIEW, ("U", "I"), "X_Value"),
    "labview with decimal commas": Export(LABVIEW.replace(".", ","), ("U", "I"), "X_Value"),
    "hobo": Export(
        HOBO + rows(HOBO_ROW + ",Logged", 0, 1) + rows(HOBO_ROW, 1),
        ("Temp, °C", "RH, %"),
        "Date Time, GMT+01:00",
    ),
    "influxdb": Export(
        INFLUX.format("_result")
        + rows(",,0" + INFLUX_ROW, 0, HALF)
        + "\n"
        + INFLUX.format("mean")
        + rows(",,1" + INFLUX_ROW, HALF),
        AB,
        "_time",
    ),
    "zeek": Export(
        twice(
            "#separator \\x09\n#set_separator\t,\n#unset_field\t-\n#path\tconn\n#open\t{t:%F-%H-%M-%S}\n"
            "#fields\tts\tproto\ta\tb\n#types\ttime\tenum\tinterval\tcount\n",
            "{s}.000000\ttcp\t{a}\t{b}",
        )
        + "#close\t2025-01-17-01-00-00\n",
        AB,
        "ts",
        ("proto",),
    ),
    "w3c log": Export(
        twice(
            "#Software: Web Server 10.0\n#Version: 1.0\n#Date: {t}\n#Fields: date time a b\n", "{t} {a} {b}"
        ),
        AB,
        "date time",
    ),
    "vmstat": Export(
        twice("--procs-- ---memory--- -----timestamp-----\n    r   free       UTC\n", " {a:6} {b:6} {t}"),
        ("r", "free"),
        "UTC",
    ),
    "sar": Export(
        "Linux 6.1.0-9 (web1) \t01/16/2025 \t_x86_64_\t(4 CPU)\n"
        + twice("\n{t:%I:%M:%S %p}     CPU     %user   %idle\n", "{t:%I:%M:%S %p}     all  {a:8} {b:8}")
        + "Average:        all     20.01     50.02\n",
        ("%user", "%idle"),
        "time",
        ("CPU",),
    ),
    "sadf": Export(
        "# hostname;timestamp;a;b\n" + rows("web1;{t} UTC;{a};{b}"), AB, "timestamp", ("# hostname",)
    ),
    "dstat": Export(
        twice(
            '"Dstat 0.8.0 CSV output"\n"Host:","web1",,,,"User:","root"\n'
            '"Cmdline:","dstat -tdr",,,,"Date:","{t:%d %b %Y %X} CET"\n\n'
            '"system","dsk",,"io",\n"time","read","writ","read","writ"\n',
            "{t:%d-%m %X},{a},0,{b},0",
        ),
        ("dsk read", "io read"),
        "time",
        ("dsk writ", "io writ"),
    ),
    "load averages": Export('"load avg",\n"1m","5m"\n' + rows("{a},{b}"), ("1m", "5m"), None),
    "nvidia-smi": Export(
        "timestamp, power.draw [W], memory.used [MiB]\n" + rows("{t:%Y/%m/%d %X}.000, {a} W, {b} MiB"),
        ("power.draw [W]", "memory.used [MiB]"),
        "timestamp",
    ),
    "nvidia-smi dmon": Export(
        twice("# gpu   pwr  gtemp\n# Idx     W      C\n", "    0 {a:6} {b:6}"),
        ("pwr", "gtemp"),
        None,
        ("gpu",),
    ),
    "numpy": Export("# made by a script\n# a b\n" + rows("{a:.18e} {b:.18e}"), AB, None),
    "perfmon": Export(
        '"(PDH-CSV 4.0) (UTC)(0)","\\\\PC\\Processor(_Total)\\% Time","\\\\PC\\Memory\\MBytes"\n'
        + rows('"{t:%m/%d/%Y %X}.125","{a}","{b}"'),
        ("\\\\PC\\Processor(_Total)\\% Time", "\\\\PC\\Memory\\MBytes"),
        "(PDH-CSV 4.0) (UTC)(0)",
    ),
    "grafana": Export('sep=,\n"Time","a","b"\n' + rows("{t},{a}%,{b} req/s"), AB, "Time"),
    "gauge": Export(
        "# Data of a river gauge\n#\nagency\tdatetime\ta\tb\n5s\t20d\t14n\t14n\n"
        + rows("GS\t{t:%F %R}\t{a}\t{b}"),
        AB,
        "datetime",
        ("agency",),
    ),
    "two lines of names": Export(
        ",t,t,rh,rh\n,mean,n,mean,n\n" + rows("{t},{a},6,{b},6"),
        ("t mean", "rh mean"),
        "column_1",
        ("t n", "rh n"),
    ),
    "ruled": Export("a      |b\n-------+------\n" + rows("{a:7}|{b:6}"), AB, None),
    "aligned date and time": Export("Date Time a b\n" + rows("{t} {a} {b}"), AB, "Date Time"),
    "date and dotted time": Export(
        "Date;Time;a;b;;\n" + rows("{t:%d/%m/%Y};{t:%H.%M.%S};{a};{b};;"), AB, "Time"
    ),
}
